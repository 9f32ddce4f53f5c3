// Package wire reads single fields of protobuf messages, without their
// descriptions and without copying. It reads them as protobuf's parsers do:
// a field of another wire type is an unknown one. A broken message has no fields.
package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field is one field of a message.
type Field struct {
	Number protowire.Number
	// Whole has the tag too. Content is nil unless it is a string or a message.
	Whole, Content []byte

	kind  protowire.Type
	value uint64
}

// Fields splits a message.
func Fields(message []byte) ([]Field, error) {
	var fields []Field
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		f := Field{Number: number, Whole: message[:size], kind: kind}
		_, _, tagSize := protowire.ConsumeTag(message)
		switch kind {
		case protowire.BytesType:
			f.Content, _ = protowire.ConsumeBytes(f.Whole[tagSize:])
		case protowire.VarintType:
			f.value, _ = protowire.ConsumeVarint(f.Whole[tagSize:])
		default:
		}
		fields, message = append(fields, f), message[size:]
	}
	return fields, nil
}

// Repeated returns the strings or messages under a number.
func Repeated(message []byte, number protowire.Number) (contents [][]byte) {
	fields, _ := Fields(message)
	for _, f := range fields {
		if f.Number == number && f.kind == protowire.BytesType {
			contents = append(contents, f.Content)
		}
	}
	return contents
}

// Bytes returns a string. Of several, the last counts.
func Bytes(message []byte, number protowire.Number) []byte {
	if all := Repeated(message, number); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

// Text is Bytes as a string.
func Text(message []byte, number protowire.Number) string { return string(Bytes(message, number)) }

// Message returns a message within another. Several are merged.
func Message(message []byte, number protowire.Number) []byte {
	parts := Repeated(message, number)
	if len(parts) == 1 {
		return parts[0]
	}
	return slices.Concat(parts...)
}

// Int returns an integer or a bool. Of several, the last counts.
func Int(message []byte, number protowire.Number) (value int64) {
	fields, _ := Fields(message)
	for _, f := range fields {
		if f.Number == number && f.kind == protowire.VarintType {
			value = int64(f.value)
		}
	}
	return value
}

// Enum is Int for a field that has 32 bits.
func Enum(message []byte, number protowire.Number) int32 { return int32(Int(message, number)) }

// BytesField encodes a string or a message, or nothing for an empty one.
func BytesField(number protowire.Number, content []byte) []byte {
	if len(content) == 0 {
		return nil
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

// IntField encodes an integer or an enum.
func IntField(number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
}
