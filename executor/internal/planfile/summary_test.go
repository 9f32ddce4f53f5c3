package planfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/internal/stack"
)

func resource(address, change string) string {
	mode := "managed"
	if strings.HasPrefix(address, "data.") {
		mode = "data"
	}
	return `{"address":"` + address + `","mode":"` + mode + `","change":{` + change + `}}`
}

func changes(resources ...string) string {
	return `"resource_changes":[` + strings.Join(resources, ",") + `]`
}

func TestDigest(t *testing.T) {
	create := func(rest string) string { return resource("x.a", `"actions":["create"],`+rest) }
	a, b := create(`"after":{"p":1,"q":2}`), resource("x.b", `"actions":["delete"]`)
	drift := changes(a) + `,"resource_drift":[` + b + `]`
	output := func(value string) string {
		return `"output_changes":{"o":{"actions":["create"],"after":` + value + `}}`
	}
	for name, test := range map[string]struct {
		one, two           string
		refreshOnly, equal bool
	}{
		"order of resources":     {one: changes(a, b), two: changes(b, a), equal: true},
		"order of keys":          {one: changes(a), two: changes(create(`"after":{"q":2,"p":1}`)), equal: true},
		"a data source's read":   {one: changes(a), two: changes(a, resource("data.x.d", `"actions":["read"]`)), equal: true},
		"an unchanged resource":  {one: changes(a), two: changes(a, resource("x.c", `"actions":["no-op"]`)), equal: true},
		"drift":                  {one: changes(a), two: drift, equal: true},
		"drift when refreshing":  {one: changes(a), two: drift, refreshOnly: true},
		"another resource":       {one: changes(a), two: changes(a, b)},
		"an import":              {one: changes(a), two: changes(a, resource("x.c", `"actions":["no-op"],"importing":{"id":"i"}`))},
		"unknown and null":       {one: changes(create(`"after":{},"after_unknown":{"p":true}`)), two: changes(create(`"after":{},"after_unknown":{}`))},
		"large numbers":          {one: changes(create(`"after":9007199254740992`)), two: changes(create(`"after":9007199254740993`))},
		"the value before":       {one: changes(b), two: changes(resource("x.b", `"actions":["delete"],"before":{"id":"2"}`))},
		"order of a replacement": {one: changes(resource("x.a", `"actions":["create","delete"]`)), two: changes(resource("x.a", `"actions":["delete","create"]`))},
		"an output":              {one: output("1"), two: output("2")},
	} {
		t.Run(name, func(t *testing.T) {
			digestOf := func(body string) string {
				var plan tfjson.Plan
				plan.UseJSONNumber(true)
				if err := json.Unmarshal([]byte(`{"format_version":"1.2",`+body+`}`), &plan); err != nil {
					t.Fatal(err)
				}
				summary, err := Summarize(&plan, SummaryOptions{Changes: true, RefreshOnly: test.refreshOnly})
				if err != nil {
					t.Fatal(err)
				}
				return summary.Digest
			}
			if equal := digestOf(test.one) == digestOf(test.two); equal != test.equal {
				t.Errorf("equal is %t", equal)
			}
		})
	}
}

func TestNothingUnknownCountsAsHarmless(t *testing.T) {
	sumOf := func(body string) (Summary, error) {
		var plan tfjson.Plan
		if err := json.Unmarshal([]byte(`{"format_version":"1.2",`+body+`}`), &plan); err != nil {
			t.Fatal(err)
		}
		return Summarize(&plan, SummaryOptions{CleanUp: []string{"x.c"}})
	}
	sum, err := sumOf(changes(
		resource("x.a", `"actions":["create","forget"]`), resource("x.b", `"actions":["forget","create"]`), resource("x.c", `"actions":["Shred"]`),
		`{"address":"x.d","mode":"novel","change":{"actions":["delete"]}}`, `{"address":"x.e","mode":"managed"}`,
		`{"address":"ephemeral.x.f","mode":"ephemeral","change":{"actions":["open"]}}`,
	) + `,"action_invocations":[{"address":"action.x.reboot"}]`)
	const want = "[x.a x.b] [x.c (unknown action) x.d x.e (unknown action)]"
	if got := fmt.Sprint(sum.Replaces, sum.Destroys); err != nil || got != want || sum.Counts != (stack.Counts{Add: 2, Forget: 2, Destroy: 3, Invoke: 1}) {
		t.Errorf("got %+v, %v", sum, err)
	}
	if _, err := sumOf(`"deferred_changes":[{"reason":"absent_prereq"}]`); !errors.Is(err, ErrDeferred) {
		t.Errorf("deferred changes give %v", err)
	}
}
