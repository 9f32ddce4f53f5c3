package relay

import (
	"fmt"

	"google.golang.org/grpc/mem"
)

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
