package schedule

import (
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWaitsNameWhatKeepsEachRun(t *testing.T) {
	for name, c := range map[string]struct {
		limits        Limits
		first, second Wait
	}{
		"runs":       {Limits{Runs: 2}, ForLimit, ForLimit},
		"memory":     {Limits{Memory: 1}, ForMemory, ForOthers},
		"cores":      {Limits{Cores: 1}, ForFirstPlan, ForCores},
		"first plan": {Limits{Cores: 1, Runs: 2}, ForFirstPlan, ForLimit},
	} {
		history, err := LoadHistory(filepath.Join(t.TempDir(), "usage.json"))
		if err != nil {
			t.Fatal(err)
		}
		s := New(c.limits, history, nil)
		s.Adopt(Request{ID: "apply", Repo: "new", State: "a", Apply: true})
		s.Adopt(Request{ID: "plan", Repo: "new", State: "b"})
		for _, request := range []Request{{ID: "same state", State: "a"}, {ID: "first", Repo: "new", State: "c"}, {ID: "second", State: "d"}} {
			s.change(func() { s.queue.add(&Slot{scheduler: s, request: request, admitted: make(chan struct{})}) })
		}
		want := map[string]Wait{"apply": Admitted, "plan": Admitted, "same state": ForApply, "first": c.first, "second": c.second}
		if diff := cmp.Diff(want, s.Waits()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
