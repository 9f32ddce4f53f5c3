package relay

import (
	"bytes"
	"errors"
	"maps"
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice/sluice/internal/testing/fuzztest"
)

// The relay must read any message that the engine accepts as the engine does, and survive the others.
// Two encodings in a row are one message, with the later merged into the earlier.

func FuzzSchemaReply(f *testing.F) {
	reference := parserOf(f, "Schemas")
	plain := reference.encode(f, `resources {key: "used" value {version: 3 block {attributes {name: "id" type: '"string"'}}}}
		resources {key: "other"} data {key: "other"} actions {key: "used"} capabilities {optional: true}`)
	nesting := reference.encode(f, `resources {key: "used" value {block {
		attributes {name: "a" object {nesting: 3 attributes {name: "b" type: '["object",{"c":"bool"},["c"]]'}}}
		blocks {name: "d" nesting: 2 block {attributes {name: "e" type: '"dynamic"'}}} blocks {name: "f" nesting: 4}}}}`)
	failure := reference.encode(f, `diagnostics {severity: 2} diagnostics {severity: 1 summary: "no"} capabilities {} ephemeral {key: "e"} lists {key: "l"}`)
	fuzztest.Run(f, []string{plain, nesting, failure, plain + nesting, plain + failure + string(entry(99, "future")), "\x10\x01"}, func(t *testing.T, input string) {
		reply, l := []byte(input), layoutOf(schemaCall(6))
		trimmed, trimErr := l.trim(reply, func(name string) bool { return name == "used" })
		got, typeErr := (&schemas{traits: traits{Protocol: 6}, replies: map[string]frame{schemaCall(6): reply}}).resourceType("used")
		want, valid := reference.parse(reply)
		if !valid {
			return
		}
		if err := l.check(reply); (err != nil) != want.failed() || schemaIsOptional(reply) != want.in("capabilities").get("optional").Bool() {
			t.Fatalf("got %v and optional %t for %v", err, schemaIsOptional(reply), want)
		}

		if schema := want.get("resources").Map().Get(protoreflect.ValueOf("used").MapKey()); schema.IsValid() && typeErr == nil {
			checkType(t, got, parsed{schema.Message()})
		} else if typeErr == nil {
			t.Fatalf("got %#v from %v", got, want)
		}

		for _, name := range []protoreflect.Name{"resources", "data", "ephemeral", "lists", "actions"} {
			types := want.get(name).Map()
			for key := range types.Range {
				if key.String() != "used" {
					types.Clear(key)
				}
			}
		}
		if left, valid := reference.parse(trimmed); trimErr != nil || !valid || !proto.Equal(left.Interface(), want.Interface()) {
			t.Fatalf("trimmed to %v, %v; want %v", left, trimErr, want)
		}
	})
}

func checkType(t *testing.T, got resourceType, schema parsed) {
	// The type of what is nested is left open.
	want := map[string]cty.Type{}
	for _, attribute := range schema.in("block").all("attributes") {
		want[attribute.get("name").String()], _ = ctyjson.UnmarshalType(attribute.get("type").Bytes())
	}
	for _, block := range schema.in("block").all("blocks") {
		want[block.get("name").String()] = cty.NilType
	}
	alike := func(got, want cty.Type) bool { return want == cty.NilType || got.Equals(want) }
	if got.version != schema.get("version").Int() || !maps.EqualFunc(got.object.AttributeTypes(), cty.Object(want).AttributeTypes(), alike) {
		t.Fatalf("got %#v from %v", got, schema)
	}
}

var fuzzed = resourceType{object: cty.Object(map[string]cty.Type{"id": cty.String})}

const (
	packedValue  = `{msgpack: "\x81\xa2id\xa1a"}`
	jsonValue    = `{json: '{"id":"b"}'}`
	unknownValue = `{msgpack: "\x81\xa2id\xd4\x00\x00"}`
	nullValue    = `{msgpack: "\xc0"}`
)

// valueIn decodes a DynamicValue as the engine does. It has no answer for one with neither form.
func valueIn(p parsed) (cty.Value, error) {
	if packed := p.get("msgpack").Bytes(); len(packed) > 0 {
		return fuzzed.decode(message(valueMsgpackField, packed))
	}
	if text := p.get("json").Bytes(); len(text) > 0 {
		return fuzzed.decode(message(valueJSONField, text))
	}
	if proto.Size(p.Interface()) > 0 {
		return cty.NilVal, errors.New("neither form")
	}
	return cty.NullVal(fuzzed.object), nil
}

func sameValue(got cty.Value, in parsed) bool {
	want, err := valueIn(in)
	return err == nil && got.RawEquals(want)
}

func fuzzedCall(request []byte) changeCall {
	p := &provider{schemas: &schemas{replies: map[string]frame{identitiesCall: nil}}}
	return changeCall{exchange: exchange{provider: p, request: request}, resource: fuzzed}
}

func FuzzChangeRequest(f *testing.F) {
	reference := parserOf(f, "Change")
	create := reference.encode(f, `type: "x" prior `+nullValue+` planned `+unknownValue+` private: "p"`)
	update := reference.encode(f, `type: "x" prior `+packedValue+` planned `+jsonValue+` identity {data `+jsonValue+`}`)
	fuzztest.Run(f, []string{create, update, create + update, update + "\x10\x01"}, func(t *testing.T, input string) {
		got, err := fuzzedCall([]byte(input)).decodeRequest()
		want, valid := reference.parse([]byte(input))
		if valid && err == nil && (!sameValue(got.Prior, want.in("prior")) || !sameValue(got.Planned, want.in("planned")) || !bytes.Equal(got.Private, want.get("private").Bytes())) {
			t.Fatalf("got %#v from %v", got, want)
		}
	})
}

func FuzzChangeReply(f *testing.F) {
	reference := parserOf(f, "Changed")
	made := reference.encode(f, `state `+packedValue+` private: "p" diagnostics {severity: 2 summary: "beware"} identity {data `+jsonValue+`}`)
	failed := reference.encode(f, `state `+jsonValue+` diagnostics {severity: 1 summary: "no" detail: "never"}`)
	fuzztest.Run(f, []string{made, failed, made + failed, made + "\x08\x01"}, func(t *testing.T, input string) {
		got, err := fuzzedCall(nil).decodeReply(frame(input))
		want, valid := reference.parse([]byte(input))
		if !valid {
			return
		}
		if got.Failed != want.failed() || !bytes.Equal(got.Private, want.get("private").Bytes()) || err == nil && !sameValue(got.New, want.in("state")) {
			t.Fatalf("got %#v from %v", got, want)
		}
		// Whatever an observer says, the engine gets the whole reply and an error.
		amended, valid := reference.parse(withComplaint(frame(input), errors.New(input)))
		if !valid || !amended.failed() {
			t.Fatalf("with a complaint it is %v", amended)
		}
		amended.get("diagnostics").List().Truncate(len(want.all("diagnostics")))
		if !proto.Equal(amended.Interface(), want.Interface()) {
			t.Fatalf("a complaint changed %v to %v", want, amended)
		}
	})
}

func FuzzRefreshReply(f *testing.F) {
	reference := parserOf(f, "Refreshed")
	there, gone := reference.encode(f, `state `+packedValue), reference.encode(f, `state `+nullValue+` diagnostics {severity: 2}`)
	fuzztest.Run(f, []string{
		there, gone, there + gone, there + reference.encode(f, `state {}`), gone + reference.encode(f, `deferred {}`), reference.encode(f, `diagnostics {severity: 1}`),
	}, func(t *testing.T, input string) {
		got := saysGone(fuzzed, frame(input))
		// Only a wrong yes does harm: the engine then does not get the provider's own reply.
		if want, valid := reference.parse([]byte(input)); valid && got && (want.failed() || want.Has(want.field("deferred")) || !sameValue(cty.NullVal(fuzzed.object), want.in("state"))) {
			t.Fatalf("%v was taken for a vanished object", want)
		}
	})
}

// A value is refused, or has the resource's type. A panic here would end the supervisor in the middle of an apply.
func FuzzValue(f *testing.F) {
	sample := cty.ObjectVal(map[string]cty.Value{
		"n": cty.NumberFloatVal(1.5), "s": cty.SetVal([]cty.Value{cty.True}), "m": cty.MapVal(map[string]cty.Value{"k": cty.StringVal("v")}),
		"l": cty.ListVal([]cty.Value{cty.StringVal("a"), cty.StringVal("b")}),
	})
	types := sample.Type().AttributeTypes()
	resource := resourceType{object: cty.Object(map[string]cty.Type{"n": types["n"], "s": types["s"], "m": types["m"], "l": cty.List(cty.DynamicPseudoType)})}
	planned := sample.AsValueMap()
	planned["n"] = cty.UnknownVal(cty.Number).Refine().NotNull().NumberRangeInclusive(cty.Zero, cty.NumberIntVal(9)).NewValue()
	packed, packErr := msgpack.Marshal(sample, resource.object)
	unknown, unknownErr := msgpack.Marshal(cty.ObjectVal(planned), resource.object)
	text, textErr := ctyjson.Marshal(sample, resource.object)
	if err := errors.Join(packErr, unknownErr, textErr); err != nil {
		f.Fatal(err)
	}
	fuzztest.Run(f, []string{
		string(packed), string(unknown), string(text),
		// No attributes, not a number, a list of two types, and a set that claims four billion items.
		"\x80", "\x84\xa1n\xcb\x7f\xf8\x00\x00\x00\x00\x00\x01", `{"l":[{"type":"bool","value":true},{"type":"number","value":1}]}`, "\x84\xa1s\xdd\xff\xff\xff\xff",
	}, func(t *testing.T, input string) {
		for _, encoded := range [][]byte{message(valueMsgpackField, []byte(input)), message(valueJSONField, []byte(input))} {
			if value, err := resource.decode(encoded); err == nil && value.Type().TestConformance(resource.object) != nil {
				t.Fatalf("got %#v", value)
			}
		}
	})
}
