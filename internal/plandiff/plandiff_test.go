package plandiff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/internal/secret"
)

var (
	runMask    = new(secret.Masker).With("run-\"secret\"").Mask
	serverMask = new(secret.Masker).With("server-secret").Mask
)

func store(t testing.TB, plan string) []byte {
	t.Helper()
	var stored bytes.Buffer
	if err := Write(&stored, parse(t, plan), Options{Changes: true, Mask: runMask}); err != nil {
		t.Fatal(err)
	}
	return stored.Bytes()
}

func parse(t testing.TB, text string) *tfjson.Plan {
	t.Helper()
	plan := &tfjson.Plan{}
	plan.UseJSONNumber(true)
	if err := json.Unmarshal([]byte(text), plan); err != nil {
		t.Fatal(err)
	}
	return plan
}

func read(t testing.TB, stored []byte, filter Filter) Page {
	t.Helper()
	page, err := Read(bytes.NewReader(stored), filter, serverMask)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func updating(change string) string {
	return `{"format_version": "1.2", "resource_changes": [{"address": "a.b", "change": {"actions": ["update"], ` + change + `}}]}`
}

func TestAttributes(t *testing.T) {
	hidden := func(path string) Attribute { return Attribute{Path: path, Sensitive: true} }
	for name, c := range map[string]struct {
		change string
		want   []Attribute
	}{
		"only what changes": {
			`"before": {"n": 12345678901234567890, "same": 1, "tags": {"a b": "x"}}, "after": {"n": 12345678901234567891, "same": 1, "tags": {}, "unset": []}`,
			[]Attribute{{Path: "n", Before: "12345678901234567890", After: "12345678901234567891"}, {Path: `tags["a b"]`, Before: `"x"`}},
		},
		"unknown, and forcing": {
			`"before": {"id": "i", "disk": [{"size": 1}], "disks": 1}, "after": {"disk": [{"size": 2}], "disks": 2}, "after_unknown": {"id": true}, "replace_paths": [["disk", 0]]`,
			[]Attribute{{Path: "disk[0].size", Before: "1", After: "2", ForcesReplacement: true}, {Path: "disks", Before: "1", After: "2"}, {Path: "id", Before: `"i"`, Unknown: true}},
		},
		"lines": {
			`"before": {"s": "1\n2\n3\n4\n5\n6"}, "after": {"s": "1\n2\n3\n4\n5\nsix"}`,
			[]Attribute{{Path: "s", Lines: []Line{{"…", "2 unchanged lines"}, {" ", "3"}, {" ", "4"}, {" ", "5"}, {"-", "6"}, {"+", "six"}}}},
		},
		"JSON in any order": {
			`"before": {"s": "{\"b\":1,\"a\":1}"}, "after": {"s": "{\"a\":1,\"b\":2}"}`,
			[]Attribute{{Path: "s", Lines: []Line{{" ", "{"}, {" ", `  "a": 1,`}, {"-", `  "b": 1`}, {"+", `  "b": 2`}, {" ", "}"}}}},
		},
		"masked by the run and by the server": {
			`"before": {"m": {"run-\"secret\"": "server-secret"}}, "after": {"m": {"run-\"secret\"": "a run-\"secret\""}}`,
			[]Attribute{{Path: `m["***"]`, Before: `"***"`, After: `"a ***"`}},
		},
		"sensitive before": {`"before": {"p": "LEAK"}, "after": {"p": "LEAK2"}, "before_sensitive": {"p": true}`, []Attribute{hidden("p")}},
		"sensitive after":  {`"before": {"p": 7}, "after": {"p": 8}, "after_sensitive": {"p": true}`, []Attribute{hidden("p")}},
		"only the mark":    {`"before": {"p": "LEAK"}, "after": {"p": "LEAK"}, "after_sensitive": {"p": true}`, []Attribute{hidden("p")}},
		"nested": {
			`"after": {"l": [{"p": "LEAK", "q": 1}]}, "after_sensitive": {"l": [{"p": true}]}`,
			[]Attribute{hidden("l[0].p"), {Path: "l[0].q", After: "1"}},
		},
		"keys":         {`"after": {"m": {"LEAK": 1}}, "after_sensitive": {"m": true}`, []Attribute{hidden("m")}},
		"as a whole":   {`"after": {"LEAK": 1}, "after_sensitive": true`, []Attribute{hidden("")}},
		"another type": {`"before": {"v": {"p": 7}}, "after": {"v": "x"}, "before_sensitive": {"v": {"p": true}}`, []Attribute{hidden("v")}},
		"now unknown": {
			`"before": {"v": {"p": 7}}, "after": {}, "after_unknown": {"v": true}, "before_sensitive": {"v": {"p": true}}`,
			[]Attribute{{Path: "v", Sensitive: true, Unknown: true}},
		},
		"moved in a list": {
			`"before": {"l": ["LEAK"]}, "after": {"l": ["a", "LEAK"]}, "after_sensitive": {"l": [false, true]}`,
			[]Attribute{hidden("l[0]"), hidden("l[1]")},
		},
		"copied without its mark": {
			`"after": {"in": "LEAK", "url": "db://LEAK@host", "by": {"LEAK": 1}}, "after_sensitive": {"in": true}`,
			[]Attribute{{Path: "by[(sensitive)]", After: "1"}, hidden("in"), hidden("url")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := store(t, updating(c.change))
			if bytes.Contains(stored, []byte("LEAK")) || bytes.Contains(stored, []byte("run-")) {
				t.Errorf("a secret is stored: %s", stored)
			}
			if diff := cmp.Diff(c.want, read(t, stored, Filter{Limit: 1}).Resources[0].Attributes); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestResourcesAndOutputs(t *testing.T) {
	stored := store(t, `{"format_version": "1.2", "resource_changes": [
		{"address": "module.m.a.b", "module_address": "module.m", "action_reason": "replace_because_tainted", "change": {"actions": ["create", "delete"]}},
		{"address": "a.same", "change": {"actions": ["no-op"]}},
		{"address": "a.new", "previous_address": "a.old", "change": {"actions": ["no-op"]}},
		{"address": "a.found", "change": {"actions": ["no-op"], "importing": {"id": "LEAK"}}}],
		"output_changes": {"p": {"actions": ["update"], "before": "LEAK", "after": "open", "before_sensitive": true, "after_sensitive": false}}}`)
	want := []Change{
		{Address: "a.new", Action: "move", MovedFrom: "a.old"},
		{Address: "a.found", Action: "import", Imported: true},
		{Address: "module.m.a.b", Module: "module.m", Action: "replace", Reason: "replace_because_tainted"},
		{Address: "output.p", Output: true, Action: "update", Attributes: []Attribute{{Sensitive: true}}},
	}
	if diff := cmp.Diff(want, read(t, stored, Filter{Limit: 9}).Resources); diff != "" || bytes.Contains(stored, []byte("LEAK")) {
		t.Errorf("%s\n%s", diff, stored)
	}
}

func TestAnEngineWithoutMarksShowsNoValue(t *testing.T) {
	stored := store(t, `{"format_version": "0.1",
		"resource_changes": [{"address": "a.b", "change": {"actions": ["create"], "after": {"password": "LEAK", "m": {"LEAK": 1}}}}],
		"output_changes": {"o": {"actions": ["create"], "after": {"LEAK": 1}}}}`)
	if bytes.Contains(stored, []byte("LEAK")) || !bytes.Contains(stored, []byte("password")) || !read(t, stored, Filter{Limit: 1}).Unmarked {
		t.Errorf("%s", stored)
	}
}

func TestACutHalvesNoSecret(t *testing.T) {
	for _, at := range []int{maxShown - 9, maxStored - 9} {
		value := strings.Repeat("x", at) + "server-secret" + strings.Repeat("x", 9000)
		got := read(t, store(t, updating(`"after": {"v": "`+value+`"}`)), Filter{Limit: 1}).Resources[0].Attributes[0]
		if !got.Cut || len(got.After) > maxShown+len("…") || strings.Contains(got.After, "serv") {
			t.Errorf("with the secret at %d: %+v", at, got)
		}
	}
}

func TestAHugeChangeIsBounded(t *testing.T) {
	stored := store(t, updating(`"after": {"a": "`+strings.Repeat(`line\n`, 50_000)+`", "l": [`+strings.Repeat("1,", 50_000)+`1], "z": 1}, "replace_paths": [["z"]]`))
	got := read(t, stored, Filter{Limit: 1}).Resources[0]
	if last := got.Attributes[len(got.Attributes)-1]; len(stored) > 2*maxChangeBytes || !got.Attributes[0].Cut || !last.ForcesReplacement || len(got.Attributes)+got.Omitted != 50_003 {
		t.Errorf("%d bytes, %d attributes and %d omitted; the last is %+v", len(stored), len(got.Attributes), got.Omitted, last)
	}
}

// largePlan has 5,000 resources of 20 attributes.
func largePlan() string {
	var values, resources []string
	for i := range 20 {
		values = append(values, fmt.Sprintf(`"attribute_%d": "a value of a usual length"`, i))
	}
	for i := range 5000 {
		resources = append(resources, fmt.Sprintf(`{"address": "a.b[%d]", "change": {"actions": [%q], "after": {%s}}}`,
			i, []string{"create", "update"}[i%2], strings.Join(values, ",")))
	}
	return `{"format_version": "1.2", "resource_changes": [` + strings.Join(resources, ",") + `]}`
}

func TestFilteringAndPaging(t *testing.T) {
	stored := store(t, largePlan())
	page := read(t, stored, Filter{Action: "update", Search: "B[49", Offset: 2, Limit: 2})
	if page.Actions["create"] != 2500 || page.Matching != 56 || page.Next != 4 || len(page.Resources) != 2 || page.Resources[0].Address != "a.b[493]" {
		t.Errorf("%+v", page)
	}
	if page = read(t, stored, Filter{Limit: 500}); page.Next == 0 || page.Next >= 500 {
		t.Errorf("a page of large changes ends at %d", page.Next)
	}
	if _, err := Read(strings.NewReader(`{"version": 99}`), Filter{}, serverMask); err == nil {
		t.Error("a newer format was read")
	}
}

func BenchmarkPlanOf5000(b *testing.B) {
	text := largePlan()
	plan, stored := parse(b, text), store(b, text)
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			if err := Write(io.Discard, plan, Options{Mask: runMask}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("page", func(b *testing.B) {
		for b.Loop() {
			read(b, stored, Filter{Search: "b[4", Offset: 1000, Limit: 50})
		}
	})
}
