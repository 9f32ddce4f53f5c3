package relay

import (
	"context"

	"github.com/zclconf/go-cty/cty"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/executor/internal/wire"
)

const openCall = "OpenEphemeralResource"

// Field numbers that protocols 5 and 6 share.
const (
	attributeSensitiveField = 7
	ephemeralSchemasField   = 8
	openType, openedResult  = 1, 3
)

// learnOpened passes on the opening of an ephemeral resource, whose values are in no plan and no state.
func learnOpened(ctx context.Context, x exchange) (frame, error) {
	answer, err := x.ask(ctx, openCall, x.request)
	if err != nil {
		return nil, err
	}
	// The engine reports an answer that cannot be read.
	if t, err := x.provider.schemas.typeIn(ephemeralSchemasField, wire.Text(x.request, openType)); err == nil {
		if result, err := t.decode(wire.Message(answer, openedResult)); err == nil {
			x.provider.relay.learn(t, result)
		}
	}
	return answer, nil
}

func (r *Relay) learn(t resourceType, object cty.Value) {
	if r.host.Learn != nil {
		r.host.Learn(sensitiveIn(t.block, blockAttributesField, blockTypesField, object)...)
	}
}

// sensitiveIn returns the texts that the schema of a block or a nested attribute marks in an object.
func sensitiveIn(schema []byte, attributes, blocks protowire.Number, object cty.Value) []string {
	if object.IsNull() || !object.IsKnown() || !object.Type().IsObjectType() {
		return nil
	}
	var texts []string
	valueOf := func(member []byte) cty.Value {
		if name := wire.Text(member, nameField); object.Type().HasAttribute(name) {
			return object.GetAttr(name)
		}
		return cty.NullVal(cty.DynamicPseudoType)
	}
	for _, attribute := range wire.Repeated(schema, attributes) {
		if wire.Int(attribute, attributeSensitiveField) != 0 {
			texts = append(texts, textsOf(valueOf(attribute))...)
		} else if inner := wire.Message(attribute, attributeObjectField); len(inner) > 0 {
			for _, element := range objectsOf(valueOf(attribute), wire.Enum(inner, nestingField)) {
				texts = append(texts, sensitiveIn(inner, objectAttributesField, 0, element)...)
			}
		}
	}
	for _, block := range wire.Repeated(schema, blocks) {
		for _, element := range objectsOf(valueOf(block), wire.Enum(block, nestingField)) {
			texts = append(texts, sensitiveIn(wire.Message(block, nestedBlockField), blockAttributesField, blockTypesField, element)...)
		}
	}
	return texts
}

func objectsOf(value cty.Value, nesting int32) []cty.Value {
	if (nesting == nestingList || nesting == nestingSet || nesting == nestingMap) && value.IsKnown() && !value.IsNull() && value.CanIterateElements() {
		return value.AsValueSlice()
	}
	return []cty.Value{value}
}

func textsOf(value cty.Value) []string {
	var texts []string
	for _, inner := range cty.DeepValues(value) {
		switch {
		case inner.IsNull() || !inner.IsKnown():
		case inner.Type() == cty.String:
			texts = append(texts, inner.AsString())
		case inner.Type() == cty.Number:
			texts = append(texts, inner.AsBigFloat().Text('f', -1))
		}
	}
	return texts
}
