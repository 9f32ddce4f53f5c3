package relay

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	packing "github.com/vmihailenco/msgpack/v5"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/executor/internal/wire"
)

// Field numbers of the messages in a schema reply.
const (
	resourceSchemasField = 2
	mapValueField        = 2
	schemaVersionField   = 1
	schemaBlockField     = 2
	blockAttributesField = 2
	blockTypesField      = 3
	nameField            = 1
	attributeTypeField   = 2
	// Protocol 5 has a flag under this number.
	attributeObjectField  = 10
	objectAttributesField = 1
	nestedBlockField      = 2
	nestingField          = 3

	nestingList = 2
	nestingSet  = 3
	nestingMap  = 4

	valueMsgpackField = 1
	valueJSONField    = 2
)

// resourceType is what it takes to read a resource's values off the wire.
type resourceType struct {
	object  cty.Type
	version int64
	// block is its schema.
	block []byte
}

// resourceType reads a type that is on offer out of the schema reply.
func (s *schemas) resourceType(name string) (resourceType, error) {
	return s.typeIn(resourceSchemasField, name)
}

func (s *schemas) typeIn(kind protowire.Number, name string) (resourceType, error) {
	key := fmt.Sprint(kind, " ", name)
	if known, ok := s.types.Load(key); ok {
		return known.(resourceType), nil //nolint:forcetypeassert // Only this function stores.
	}
	reply, err := s.reply(schemaCall(s.Protocol))
	if err != nil {
		return resourceType{}, err
	}
	schema, found := entryIn(reply, kind, name)
	if !found {
		return resourceType{}, fmt.Errorf("the provider has no schema for %s", name)
	}
	object, err := blockType(wire.Message(schema, schemaBlockField))
	if err != nil {
		return resourceType{}, fmt.Errorf("the schema of %s: %w", name, err)
	}
	t := resourceType{object: object, version: wire.Int(schema, schemaVersionField), block: wire.Message(schema, schemaBlockField)}
	s.types.Store(key, t)
	return t, nil
}

// entryIn returns the message that a map field holds for a key. Of several, the last counts.
func entryIn(message []byte, number protowire.Number, key string) ([]byte, bool) {
	for _, entry := range slices.Backward(wire.Repeated(message, number)) {
		if wire.Text(entry, mapKeyField) == key {
			return wire.Message(entry, mapValueField), true
		}
	}
	return nil, false
}

func blockType(block []byte) (cty.Type, error) {
	return objectType(block, blockAttributesField, blockTypesField)
}

func objectType(message []byte, attributes, blocks protowire.Number) (cty.Type, error) {
	_, err := wire.Fields(message)
	members := map[string]cty.Type{}
	add := func(number protowire.Number, typeOf func([]byte) (cty.Type, error)) {
		for _, member := range wire.Repeated(message, number) {
			if err == nil {
				members[wire.Text(member, nameField)], err = typeOf(member)
			}
		}
	}
	add(attributes, attributeType)
	add(blocks, nestedBlockType)
	if err != nil {
		return cty.NilType, err
	}
	return cty.Object(members), nil
}

func attributeType(attribute []byte) (cty.Type, error) {
	if spelled := wire.Bytes(attribute, attributeTypeField); len(spelled) > 0 {
		return unpanicked(func() (cty.Type, error) { return ctyjson.UnmarshalType(spelled) })
	}
	object := wire.Message(attribute, attributeObjectField)
	element, err := objectType(object, objectAttributesField, 0)
	if err != nil {
		return cty.NilType, err
	}
	return nested(element, wire.Enum(object, nestingField)), nil
}

func nestedBlockType(block []byte) (cty.Type, error) {
	element, err := blockType(wire.Message(block, nestedBlockField))
	if err != nil {
		return cty.NilType, err
	}
	nesting := wire.Enum(block, nestingField)
	if element.HasDynamicTypes() && (nesting == nestingList || nesting == nestingMap) {
		// Such blocks can differ in type, so the engine sends a tuple or an object.
		return cty.DynamicPseudoType, nil
	}
	return nested(element, nesting), nil
}

func nested(element cty.Type, nesting int32) cty.Type {
	switch nesting {
	case nestingList:
		return cty.List(element)
	case nestingSet:
		return cty.Set(element)
	case nestingMap:
		return cty.Map(element)
	}
	return element
}

// decode reads a DynamicValue message. One that is absent is null.
func (t resourceType) decode(message []byte) (cty.Value, error) {
	value, err := t.unmarshal(message)
	// cty takes an empty map for any object, whose attributes an observer would then ask for.
	if err == nil && value.Type().TestConformance(t.object) != nil {
		return cty.NilVal, errors.New("the value does not fit its schema")
	}
	return value, err
}

func (t resourceType) unmarshal(message []byte) (cty.Value, error) {
	if packed := wire.Bytes(message, valueMsgpackField); len(packed) > 0 {
		// cty allocates as many items as a collection claims to have, so they must be there.
		if err := packing.NewDecoder(bytes.NewReader(packed)).Skip(); err != nil {
			return cty.NilVal, fmt.Errorf("the value is broken MessagePack: %w", err)
		}
		return unpanicked(func() (cty.Value, error) { return msgpack.Unmarshal(packed, t.object) })
	}
	if text := wire.Bytes(message, valueJSONField); len(text) > 0 {
		return unpanicked(func() (cty.Value, error) { return ctyjson.Unmarshal(text, t.object) })
	}
	if len(message) > 0 {
		return cty.NilVal, errors.New("the value is neither MessagePack nor JSON")
	}
	return cty.NullVal(t.object), nil
}

// unpanicked is for cty's decoders, which panic on NaN, on a list of several types and the like.
func unpanicked[T cty.Type | cty.Value](decode func() (T, error)) (decoded T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed: %v", cause)
		}
	}()
	return decode()
}
