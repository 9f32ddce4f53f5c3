package repair_test

import (
	"bytes"
	"cmp"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/repair"
)

type steps = []journal.Step

func TestRepair(t *testing.T) {
	const blind, none = "(blind)", " "
	replacement := func(options ...option) steps {
		return steps{create("a", "2", append(options, createFirst)...), remove("a", "", createFirst, notStarted)}
	}
	twins := steps{create("a", "", inFlight), create("b", "", inFlight)}
	for name, c := range map[string]struct {
		// refreshed defaults to base. found defaults to base too, and is otherwise newer.
		base, refreshed, found string
		steps                  steps
		untied                 []journal.Untied
		// want is empty if nothing is to be written.
		want, orphans, refused string
	}{
		"each kind of step":          {base: "a=1 b=2", steps: steps{update("a", "1", "1.v"), remove("b", "2"), create("c", "3")}, want: "a=1.v c=3"},
		"all saved already":          {base: "a=1 b=2", found: "a=1.v c=3", steps: steps{update("a", "1", "1.v"), remove("b", "2"), create("c", "3")}},
		"the last object":            {base: "a=1", steps: steps{remove("a", "1")}, want: none},
		"failed creates":             {steps: steps{create("a", "1", failed), create("b", "", failed)}, want: "a=1!"},
		"failed updates":             {base: "a=1 b=2", steps: steps{update("a", "1", "1.v", failed), update("b", "2", "", failed)}, want: "a=1.v b=2"},
		"failed deletes":             {base: "a=1! b=2", steps: steps{step(tfjson.ActionDelete, "a", "1", "1.v", failed), remove("b", "2", failed)}, want: "a=1.v! b=2"},
		"saved amid provisioners":    {found: "a=1", steps: steps{create("a", "1", unprovisioned)}, want: "a=1!"},
		"provisioners proven":        {base: "a=1", found: "a=2 a/k=1", steps: steps{create("a", "2", createFirst, unprovisioned), remove("a", "", createFirst, inFlight)}},
		"replaced by its twin":       {base: "a=1!", steps: steps{remove("a", "1", replaces), create("a", "1", replaces)}, want: "a=1"},
		"deposes":                    {base: "a=1 a/k=0", steps: replacement(), want: "a/k=0 a/new=1 a=2"},
		"deposed already":            {base: "a=1", found: "a/k=1", steps: replacement(), want: "a/k=1 a=2"},
		"deposed, create in flight":  {base: "a=1", found: "a/k=1", steps: replacement(inFlight), orphans: "in-flight a"},
		"deposed, create failed":     {base: "a=1", found: "a/k=1", steps: steps{create("a", "", createFirst, failed)}, want: "a=1"},
		"deposed, then deleted":      {base: "a=1", found: "a=2 a/k=1", steps: steps{create("a", "2", createFirst), remove("a", "1", createFirst)}, want: "a=2"},
		"deposed by an earlier run":  {base: "a=1 a/k=1 a/l=1", steps: steps{remove("a", "1", deposed("k"))}, want: "a/l=1 a=1"},
		"refresh, move and import":   {base: "a=1 b=2 c=3", refreshed: "m=1 b=2.v i=4", steps: steps{update("m", "1", "1.v", from("a"))}, want: "b=2.v i=4 m=1.v"},
		"a refresh alone":            {base: "a=1", refreshed: "a=1.v", steps: steps{create("b", "", notStarted)}},
		"blind moves in a chain":     {base: "a=1 b=2", refreshed: blind, steps: steps{update("b", "1", "1.v", from("a")), remove("c", "2", from("b"))}, want: "b=1.v"},
		"blind import":               {refreshed: blind, steps: steps{update("i", "4", "4.v")}, want: "i=4.v"},
		"blind refresh, plain move":  {base: "a=1 b=2", refreshed: blind, found: "a=1.v m=2", steps: steps{create("c", "3")}, want: "a=1.v c=3 m=2"},
		"blind, gone and made again": {base: "a=1", refreshed: blind, steps: steps{create("a", "2")}, want: "a=2"},
		"forgotten":                  {base: "a=1", found: none, steps: steps{step(tfjson.ActionForget, "a", "", "", notStarted), create("b", "2")}, want: "b=2"},

		"not relayed": {
			base: "a=1 b=2", steps: steps{update("a", "", "", unrelayed), remove("b", "", unrelayed), create("c", "", unrelayed)},
			want: "a=1", orphans: "unrecorded c",
		},
		"not relayed, saved": {base: "a=1", found: "a=2", steps: steps{remove("a", "", replaces, unrelayed), create("a", "", replaces, unrelayed)}},
		"not relayed, maybe a twin": {
			base: "a=1", found: "a=1", steps: steps{remove("a", "", replaces, unrelayed), create("a", "", replaces, unrelayed, reportedID("1"))},
			orphans: "unrecorded a",
		},
		"not relayed, no twin": {
			base: "a=1", found: "a=1", steps: steps{remove("a", "", replaces, unrelayed), create("a", "", replaces, unrelayed, reportedID("2"))},
			want: none, orphans: "unrecorded a",
		},
		"all untied":         {steps: twins, untied: []journal.Untied{untied("1", "a", "b"), untied("2", "a", "b")}, orphans: "ambiguous a|b, ambiguous a|b"},
		"one untied of two":  {steps: twins, untied: []journal.Untied{untied("1", "a", "b")}, orphans: "in-flight a, in-flight b, ambiguous a|b"},
		"tied by the engine": {found: "b=1", steps: twins, untied: []journal.Untied{untied("1", "a", "b")}, orphans: "in-flight a"},
		"an untied delete": {
			base: "a=1", steps: steps{remove("a", "", inFlight)},
			untied: []journal.Untied{{Type: "x", Action: tfjson.ActionDelete, Answer: journal.Answer{Prior: attributes("1")}}},
		},

		"a foreign object":        {found: "a=1 b=2 c=3 d=4 e=5", steps: steps{create("a", "", notStarted)}, refused: "x.a, x.b, x.c and 2 more"},
		"a foreign value":         {base: "a=1", found: "a=1.secret", steps: steps{update("a", "1", "1.v")}, refused: "x.a"},
		"a foreign removal":       {base: "a=1", found: none, steps: steps{remove("a", "", notStarted)}, refused: "x.a"},
		"a foreign taint":         {base: "a=1", found: "a=1!", refused: "x.a"},
		"another than created":    {found: "a=9", steps: steps{create("a", "1")}, refused: "x.a"},
		"at both ends of a move":  {base: "a=1", refreshed: "m=1", found: "a=1 m=1", refused: "x.a"},
		"blind, a foreign object": {base: "a=1", refreshed: blind, found: "a=9", refused: "x.a"},
	} {
		t.Run(name, func(t *testing.T) {
			account := journal.Account{Steps: c.steps, Untied: c.untied}
			account.Base = state(5, strings.Fields(c.base)...)
			if c.refreshed != blind {
				account.Refreshed = state(5, strings.Fields(cmp.Or(c.refreshed, c.base))...)
			}
			found := []byte(account.Base)
			if c.found != "" {
				found = state(7, strings.Fields(c.found)...)
			}
			got, err := repair.Repair(found, account)
			if c.refused != "" {
				want := "the state has serial 7, the apply began with serial 5, and its journal does not explain " + c.refused + "\n"
				if err == nil || !strings.HasPrefix(err.Error(), want) {
					t.Fatalf("got %v, want %s", err, want)
				}
				return
			}
			must(t, err)
			if objects := strings.Join(listing(t, got.State), " "); (got.State == nil) != (c.want == "") || objects != strings.TrimSpace(c.want) {
				t.Errorf("wrote %t: %q, want %q", got.State != nil, objects, c.want)
			}
			if got.State != nil {
				found = got.State
			}
			again, err := repair.Repair(found, account)
			must(t, err)
			if again.State != nil || doubts(got.Orphans) != c.orphans || doubts(again.Orphans) != c.orphans {
				t.Errorf("orphans %q, then %q, want %q; the second run wrote %s", doubts(got.Orphans), doubts(again.Orphans), c.orphans, again.State)
			}
		})
	}
}

func TestRepairRefusesAnotherHistory(t *testing.T) {
	account := journal.Account{Header: journal.Header{Base: state(5, "a=1")}, Steps: steps{create("b", "2")}}
	for want, found := range map[string][]byte{
		"has gone missing":                  nil,
		"another lineage":                   bytes.Replace(state(6, "a=1"), []byte("ours"), []byte("theirs"), 1),
		"has serial 4, older than serial 5": state(4, "a=1"),
		"does not explain x.b":              state(5, "a=1", "b=2"),
		"a format that Sluice does not":     []byte(`{"encrypted_data": "…"}`),
	} {
		if _, err := repair.Repair(found, account); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOrphansNeedNoExplanation(t *testing.T) {
	account := journal.Account{Steps: steps{create("a", "1"), create("b", "2"), create("c", "", inFlight), create("d", "", notStarted)}}
	orphans, err := repair.Orphans(state(9, "a=1", "b=8", "z=9"), account)
	must(t, err)
	if got := doubts(orphans); got != "unrecorded b, in-flight c" {
		t.Error(got)
	}
}
