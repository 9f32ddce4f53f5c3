package relay

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/executor/internal/wire"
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

// trim copies a reply without the types that keep refuses. Fields that it does
// not know stay, so a newer protocol loses nothing.
func (l layout) trim(reply []byte, keep func(name string) bool) ([]byte, error) {
	fields, err := wire.Fields(reply)
	trimmed := []byte{}
	for _, f := range fields {
		if !slices.Contains(l.byType, f.Number) || f.Content == nil || keep(wire.Text(f.Content, mapKeyField)) {
			trimmed = append(trimmed, f.Whole...)
		}
	}
	return trimmed, err
}

// check keeps a failure out of the cache.
func (l layout) check(reply []byte) error {
	if complaintIn(reply, l.diagnostics) != nil {
		return errors.New("the provider answered with an error")
	}
	_, err := wire.Fields(reply)
	return err
}

func schemaIsOptional(reply []byte) bool {
	return wire.Int(wire.Message(reply, capabilitiesField), schemaOptionalField) != 0
}

const (
	// maxMessage is the most that go-plugin itself allows.
	maxMessage = 1<<31 - 1
	// A fixed window spares the pings by which gRPC would size one.
	window = 4 << 20
)

// frame is one message, never decoded.
type frame []byte

// rawCodec passes frames through. gRPC's interface makes it take any value.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(value any) (mem.BufferSlice, error) {
	f, ok := value.(*frame)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", value)
	}
	return mem.BufferSlice{mem.SliceBuffer(*f)}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, value any) error {
	f, ok := value.(*frame)
	if !ok {
		return fmt.Errorf("cannot receive a %T", value)
	}
	*f = data.Materialize()
	return nil
}
