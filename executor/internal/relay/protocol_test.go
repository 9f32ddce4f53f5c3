package relay

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protocol is the part of tfplugin6.proto that the relay reads, a message to a line. An enum is an int32 on the wire.
const protocol = `Schemas resources:2:map data:3:map diagnostics:4:*Diagnostic capabilities:6:Capabilities ephemeral:8:map lists:9:map actions:11:map
Capabilities optional:2:BOOL
Diagnostic severity:1:INT32 summary:2:STRING detail:3:STRING
Schema version:1:INT64 block:2:Block
Block attributes:2:*Attribute blocks:3:*NestedBlock
Attribute name:1:STRING type:2:BYTES object:10:Object
Object attributes:1:*Attribute nesting:3:INT32
NestedBlock name:1:STRING block:2:Block nesting:3:INT32
Value msgpack:1:BYTES json:2:BYTES
Identity data:1:Value
Change type:1:STRING prior:2:Value planned:3:Value private:5:BYTES identity:7:Identity
Changed state:1:Value private:2:BYTES diagnostics:3:*Diagnostic identity:5:Identity
Refreshed state:1:Value diagnostics:2:*Diagnostic deferred:4:Deferred
Deferred reason:1:INT32`

// parser is protobuf's own, for a message of the protocol.
type parser struct{ protoreflect.MessageDescriptor }

func parserOf(f *testing.F, name protoreflect.Name) parser {
	spell := func(name, number, kind string) string {
		bare, repeated := strings.CutPrefix(kind, "*")
		label := map[bool]string{false: "LABEL_OPTIONAL", true: "LABEL_REPEATED"}[repeated]
		if kind = "type: TYPE_" + bare; bare != strings.ToUpper(bare) {
			kind = fmt.Sprintf("type: TYPE_MESSAGE type_name: %q", bare)
		}
		return fmt.Sprintf("field {name: %q number: %s label: %s %s} ", name, number, label, kind)
	}
	text := `name: "plugin.proto" syntax: "proto3" `
	for line := range strings.Lines(protocol) {
		words := strings.Fields(line)
		text += fmt.Sprintf("message_type {name: %q ", words[0])
		for _, word := range words[1:] {
			parts := strings.Split(word, ":")
			if entry := strings.ToUpper(word[:1]) + parts[0][1:] + "Entry"; parts[2] == "map" {
				text += fmt.Sprintf("nested_type {name: %q options {map_entry: true} %s %s} ", entry, spell("key", "1", "STRING"), spell("value", "2", "Schema"))
				parts[2] = "*" + entry
			}
			text += spell(parts[0], parts[1], parts[2])
		}
		text += "} "
	}
	var spelled descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(text), &spelled); err != nil {
		f.Fatal(err)
	}
	file, err := protodesc.NewFile(&spelled, nil)
	if err != nil {
		f.Fatal(err)
	}
	return parser{file.Messages().ByName(name)}
}

// encode takes protobuf's text format.
func (p parser) encode(f *testing.F, text string) string {
	m := dynamicpb.NewMessage(p.MessageDescriptor)
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		f.Fatal(err)
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		f.Fatal(err)
	}
	return string(encoded)
}

func (p parser) parse(encoded []byte) (_ parsed, valid bool) {
	// For a dynamic message it panics on a map's key of another wire type, and so gives no verdict.
	defer func() { _ = recover() }()
	m := dynamicpb.NewMessage(p.MessageDescriptor)
	return parsed{m}, proto.Unmarshal(encoded, m) == nil
}

type parsed struct{ protoreflect.Message }

func (p parsed) field(name protoreflect.Name) protoreflect.FieldDescriptor {
	return p.Descriptor().Fields().ByName(name)
}

func (p parsed) get(name protoreflect.Name) protoreflect.Value { return p.Get(p.field(name)) }

func (p parsed) in(name protoreflect.Name) parsed { return parsed{p.get(name).Message()} }

func (p parsed) all(name protoreflect.Name) (items []parsed) {
	list := p.get(name).List()
	for i := range list.Len() {
		items = append(items, parsed{list.Get(i).Message()})
	}
	return items
}

func (p parsed) failed() bool {
	for _, diagnostic := range p.all("diagnostics") {
		if diagnostic.get("severity").Int() == 1 {
			return true
		}
	}
	return false
}
