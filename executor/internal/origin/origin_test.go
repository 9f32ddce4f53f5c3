package origin

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
)

func change(t *testing.T, address, deposed, text string) *tfjson.ResourceChange {
	c := &tfjson.ResourceChange{Address: address, DeposedKey: deposed, Mode: tfjson.ManagedResourceMode, Type: "x", ProviderName: "p"}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&c.Change); err != nil {
		t.Fatal(err)
	}
	return c
}

func object(id, v cty.Value) cty.Value { return cty.ObjectVal(map[string]cty.Value{"id": id, "v": v}) }

func TestCandidates(t *testing.T) {
	create := func(address, value, unknown string) *tfjson.ResourceChange {
		return change(t, address, "", fmt.Sprintf(`{"actions": ["create"], "after": {"v": %s}, "after_unknown": {"id": true, "v": %s}}`, value, unknown))
	}
	otherType, otherProvider := create("other-type", `"a"`, "false"), create("other-provider", `"a"`, "false")
	otherType.Type, otherProvider.ProviderName = "y", "q"
	changes := []*tfjson.ResourceChange{
		otherType, otherProvider,
		create("a", `"a"`, "false"), create("twin1", `"t"`, "false"), create("twin2", `"t"`, "false"), create("unset", "null", "false"),
		create("tenth", "0.1", "false"), create("big", "9007199254740993", "false"),
		create("partly", `["z", null]`, "[false, true]"), create("map", `{"k": "1"}`, `{"later": true}`),
		change(t, "replaced", "", `{"actions": ["delete", "create"], "before": {"id": "1", "v": "old"}, "after": {"v": "new"}, "after_unknown": {"id": true}}`),
		change(t, "replaced", "00c0ffee", `{"actions": ["delete"], "before": {"id": "1", "v": "older"}}`),
		change(t, "updated", "", `{"actions": ["update"], "before": {"id": "1", "v": "old"}, "after": {"id": "1", "v": "new"}}`),
		change(t, "kept", "", `{"actions": ["no-op"], "before": {"id": "1", "v": "old"}, "after": {"id": "1", "v": "old"}}`),
	}
	text, none := cty.StringVal, cty.NullVal(cty.DynamicPseudoType)
	planned := func(v cty.Value) cty.Value { return object(cty.UnknownVal(cty.String), v) }
	stored := func(v string) cty.Value { return object(text("1"), text(v)) }
	for _, test := range []struct {
		prior, planned cty.Value
		want           string
	}{
		{none, planned(text("a")), "a"},
		{none, planned(text("t")), "twin1 twin2"},
		{none, planned(text("never planned")), ""},
		{none, planned(cty.UnknownVal(cty.String)), ""},
		{none, planned(text("")), "unset"},
		{none, planned(cty.ListValEmpty(cty.String)), "unset"},
		{none, planned(cty.NumberFloatVal(0.1)), "tenth"},
		{none, planned(cty.NumberIntVal(9007199254740993)), "big"},
		{none, planned(cty.NumberIntVal(9007199254740992)), ""},
		{none, planned(cty.ListVal([]cty.Value{text("z"), text("b")})), "partly"},
		{none, planned(cty.ListVal([]cty.Value{text("b"), text("z")})), ""},
		{none, planned(cty.SetVal([]cty.Value{text("b"), text("z")})), "partly"},
		{none, planned(cty.SetVal([]cty.Value{text("z")})), "partly"},
		{none, planned(cty.SetVal([]cty.Value{text("b")})), ""},
		{none, planned(cty.MapVal(map[string]cty.Value{"k": text("1"), "later": text("2")})), "map"},
		{none, planned(cty.MapVal(map[string]cty.Value{"k": text("1"), "extra": text("2")})), ""},
		{none, planned(text("new")), "replaced"},
		{stored("old"), none, "replaced"},
		{stored("older"), none, "replaced00c0ffee"},
		{stored("old"), stored("new"), "updated"},
		{stored("older"), stored("new"), ""},
	} {
		var got []string
		for _, o := range Candidates(changes, Call{Provider: "p", Type: "x", Prior: test.prior, Planned: test.planned}) {
			got = append(got, o.Address+o.Deposed)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%#v to %#v gave %q, want %q", test.prior, test.planned, got, test.want)
		}
	}
}
