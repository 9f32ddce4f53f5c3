package relay

import (
	"errors"
	"fmt"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/encoding/protowire"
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
}

// resourceType reads a type that is on offer out of the schema reply.
func (s *schemas) resourceType(name string) (resourceType, error) {
	if known, ok := s.types.Load(name); ok {
		return known.(resourceType), nil //nolint:forcetypeassert // Only this function stores.
	}
	reply, err := s.reply(schemaCall(s.Protocol))
	if err != nil {
		return resourceType{}, err
	}
	schema, found := entryIn(reply, resourceSchemasField, name)
	if !found {
		return resourceType{}, fmt.Errorf("the provider has no schema for %s", name)
	}
	object, err := blockType(fieldIn(schema, schemaBlockField).content)
	if err != nil {
		return resourceType{}, fmt.Errorf("the schema of %s: %w", name, err)
	}
	t := resourceType{object: object, version: int64(fieldIn(schema, schemaVersionField).value)}
	s.types.Store(name, t)
	return t, nil
}

// entryIn gives the message that a map field holds for a key.
func entryIn(message []byte, number protowire.Number, key string) ([]byte, bool) {
	fields, _ := fieldsOf(message) // A broken message has no such entry.
	for _, f := range fields {
		if f.number == number && string(fieldIn(f.content, mapKeyField).content) == key {
			return fieldIn(f.content, mapValueField).content, true
		}
	}
	return nil, false
}

func blockType(block []byte) (cty.Type, error) {
	return objectType(block, blockAttributesField, blockTypesField)
}

func objectType(message []byte, attributes, blocks protowire.Number) (cty.Type, error) {
	fields, err := fieldsOf(message)
	members := map[string]cty.Type{}
	for _, f := range fields {
		var member cty.Type
		var memberErr error
		switch f.number {
		case attributes:
			member, memberErr = attributeType(f.content)
		case blocks:
			member, memberErr = nestedBlockType(f.content)
		default:
			continue
		}
		if memberErr != nil {
			return cty.NilType, memberErr
		}
		members[string(fieldIn(f.content, nameField).content)] = member
	}
	return cty.Object(members), err
}

func attributeType(attribute []byte) (cty.Type, error) {
	if spelled := fieldIn(attribute, attributeTypeField).content; len(spelled) > 0 {
		return ctyjson.UnmarshalType(spelled)
	}
	object := fieldIn(attribute, attributeObjectField).content
	element, err := objectType(object, objectAttributesField, 0)
	if err != nil {
		return cty.NilType, err
	}
	return nested(element, fieldIn(object, nestingField).value), nil
}

func nestedBlockType(block []byte) (cty.Type, error) {
	element, err := blockType(fieldIn(block, nestedBlockField).content)
	if err != nil {
		return cty.NilType, err
	}
	nesting := fieldIn(block, nestingField).value
	if element.HasDynamicTypes() && (nesting == nestingList || nesting == nestingMap) {
		// Such blocks can differ in type, so the engine sends a tuple or an object.
		return cty.DynamicPseudoType, nil
	}
	return nested(element, nesting), nil
}

func nested(element cty.Type, nesting uint64) cty.Type {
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
	if packed := fieldIn(message, valueMsgpackField).content; len(packed) > 0 {
		return msgpack.Unmarshal(packed, t.object)
	}
	if text := fieldIn(message, valueJSONField).content; len(text) > 0 {
		return ctyjson.Unmarshal(text, t.object)
	}
	if len(message) > 0 {
		return cty.NilVal, errors.New("the value is neither MessagePack nor JSON")
	}
	return cty.NullVal(t.object), nil
}
