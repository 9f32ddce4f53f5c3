package relay

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// layout holds field numbers of a schema reply, which protocols 5 and 6 share.
type layout struct {
	// byType are the maps whose keys are type names.
	byType      []protowire.Number
	diagnostics protowire.Number
}

func layoutOf(call string) layout {
	if call == identitiesCall {
		return layout{byType: []protowire.Number{1}, diagnostics: 2}
	}
	// Resources, data sources, ephemeral resources, list resources and actions.
	return layout{byType: []protowire.Number{2, 3, 8, 9, 11}, diagnostics: 4}
}

const (
	mapKeyField         = 1
	severityField       = 1
	severityError       = 1
	capabilitiesField   = 6
	schemaOptionalField = 2
)

// field is one field of a message.
type field struct {
	number protowire.Number
	// whole has the tag too. content is set for a string or a message, and value for a number.
	whole, content []byte
	value          uint64
}

func fieldsOf(message []byte) ([]field, error) {
	var fields []field
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		f := field{number: number, whole: message[:size]}
		_, _, tagSize := protowire.ConsumeTag(message)
		switch kind {
		case protowire.BytesType:
			f.content, _ = protowire.ConsumeBytes(f.whole[tagSize:])
		case protowire.VarintType:
			f.value, _ = protowire.ConsumeVarint(f.whole[tagSize:])
		default:
		}
		fields, message = append(fields, f), message[size:]
	}
	return fields, nil
}

// fieldIn gives a message's last field of a number, which is the one that counts.
func fieldIn(message []byte, number protowire.Number) (found field) {
	fields, _ := fieldsOf(message) // A broken message has no such field.
	for _, f := range fields {
		if f.number == number {
			found = f
		}
	}
	return found
}

// trim copies a reply without the types that keep refuses. Fields that it does
// not know stay, so a newer protocol loses nothing.
func (l layout) trim(reply []byte, keep func(name string) bool) ([]byte, error) {
	fields, err := fieldsOf(reply)
	trimmed := []byte{}
	for _, f := range fields {
		if !slices.Contains(l.byType, f.number) || keep(string(fieldIn(f.content, mapKeyField).content)) {
			trimmed = append(trimmed, f.whole...)
		}
	}
	return trimmed, err
}

// check keeps a failure out of the cache.
func (l layout) check(reply []byte) error {
	fields, err := fieldsOf(reply)
	for _, f := range fields {
		if f.number == l.diagnostics && fieldIn(f.content, severityField).value == severityError {
			return errors.New("the provider answered with an error")
		}
	}
	return err
}

func schemaIsOptional(reply []byte) bool {
	return fieldIn(fieldIn(reply, capabilitiesField).content, schemaOptionalField).value != 0
}
