package repair_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/repair"
)

// world has objects by their places, both spelled as for state.
type world map[string]string

func (w world) state(serial int) []byte {
	var objects []string
	for _, place := range slices.Sorted(maps.Keys(w)) {
		objects = append(objects, place+"="+w[place])
	}
	return state(serial, objects...)
}

// simulation is a random plan, with an engine that can be stopped between any two events.
type simulation struct {
	base, live world
	steps      []*journal.Step
	// events has what is yet to happen, in order for each resource.
	events [][]func()
}

// run gives a step's start and its answer.
func (s *simulation) run(done journal.Step, effect func()) []func() {
	now := done
	notStarted(&now)
	s.steps = append(s.steps, &now)
	return []func(){func() { inFlight(&now) }, func() { now = done; effect() }}
}

func (s *simulation) plan(t *rapid.T, name string) {
	kind := rapid.SampledFrom([]string{"keep", "create", "failed create", "update", "import", "delete", "replace", "create first"}).Draw(t, "kind")
	old, made, origin := name+"old", name+"new", func(*journal.Step) {}
	if kind != "create" && kind != "failed create" {
		stored := name
		if kind != "import" && rapid.Bool().Draw(t, "moved") {
			stored, origin = name+"before", from(name+"before")
		}
		if kind != "import" {
			s.base[stored] = old
		}
		if rapid.Bool().Draw(t, "drifted") {
			old += ".drift"
		}
		s.live[name] = old
	}
	set := func(value string) func() { return func() { s.live[name] = value } }
	drop := func(place string) func() { return func() { delete(s.live, place) } }
	var events []func()
	switch kind {
	case "create":
		events = s.run(create(name, made), set(made))
	case "failed create":
		events = s.run(create(name, made, failed), set(made+"!"))
	case "update", "import":
		events = s.run(update(name, old, name+"old.v", origin), set(name+"old.v"))
	case "delete":
		events = s.run(remove(name, old, origin), drop(name))
	case "replace":
		events = append(s.run(remove(name, old, replaces, origin), drop(name)), s.run(create(name, made, replaces, origin), set(made))...)
	case "create first":
		depose := func() { s.live[name+"/0123abcd"] = old; delete(s.live, name) }
		events = slices.Concat([]func(){depose}, s.run(create(name, made, createFirst, origin), set(made)),
			s.run(remove(name, old, createFirst, origin), drop(name+"/0123abcd")))
	}
	s.events = append(s.events, events)
}

// standing ignores whether an object with no successor yet is deposed, which depends on the snapshot.
func standing(objects []string) []string {
	for i, o := range objects {
		name, rest, isDeposed := strings.Cut(o, "/new")
		if isDeposed && !slices.ContainsFunc(objects, func(other string) bool { return strings.HasPrefix(other, name+"=") }) {
			objects[i] = name + rest
		}
	}
	slices.Sort(objects)
	return objects
}

func TestAnyKillAndAnySnapshotGiveWhatTheEngineKnew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &simulation{base: world{}, live: world{}}
		for i := range rapid.IntRange(1, 6).Draw(t, "resources") {
			s.plan(t, fmt.Sprint("r", i))
		}
		account := journal.Account{Header: journal.Header{Run: "run", Base: s.base.state(1), Refreshed: s.live.state(1)}}
		snapshots := [][]byte{account.Base}
		for range rapid.IntRange(0, 30).Draw(t, "events") {
			if i := rapid.IntRange(0, len(s.events)-1).Draw(t, "resource"); len(s.events[i]) > 0 {
				s.events[i][0]()
				s.events[i] = s.events[i][1:]
				snapshots = append(snapshots, s.live.state(len(snapshots)+1))
			}
		}
		var wantOrphans []string
		answers := 0
		for _, step := range s.steps {
			account.Steps = append(account.Steps, *step)
			if step.Status == journal.InFlight && step.Action == "create" {
				wantOrphans = append(wantOrphans, "in-flight "+step.Name)
			}
			if step.Answer != nil {
				answers++
			}
		}
		// Without Refreshed, what no answer covers may stay as Base has it.
		blind := rapid.Bool().Draw(t, "blind")
		if blind {
			account.Refreshed = nil
		}
		saved := rapid.IntRange(0, len(snapshots)-1).Draw(t, "snapshot")
		found := snapshots[saved]

		got, err := repair.Repair(found, account)
		must(t, err)
		if got.State != nil {
			found = got.State
		}
		have := standing(listing(t, found))
		if saved > 0 || answers > 0 && !blind {
			if diff := cmp.Diff(standing(listing(t, s.live.state(0))), have); diff != "" {
				t.Fatal(diff)
			}
		}
		for _, step := range account.Steps {
			if step.Answer == nil {
				continue
			}
			id, want := "="+step.Name+"old", 1
			switch step.Action {
			case "create":
				id = "=" + step.Name + "new"
			case "delete":
				want = 0
			default:
			}
			if count := strings.Count(strings.Join(have, " "), id); count != want {
				t.Fatalf("after the %s of %s, %q has it %d times", step.Action, step.Name, have, count)
			}
		}
		if want := strings.Join(wantOrphans, ", "); doubts(got.Orphans) != want {
			t.Fatalf("orphans %q, want %q", doubts(got.Orphans), want)
		}
		if again, err := repair.Repair(found, account); err != nil || again.State != nil {
			t.Fatalf("a second run gave %s, %v", again.State, err)
		}

		// An address with a call in flight, or a blind import, can hold anything.
		places := []string{"stranger"}
		for place := range s.live {
			if !slices.ContainsFunc(account.Steps, func(step journal.Step) bool {
				return strings.HasPrefix(place, step.Name) && (step.Status == journal.InFlight || blind && step.Answer == nil)
			}) {
				places = append(places, place)
			}
		}
		slices.Sort(places)
		s.live[rapid.SampledFrom(places).Draw(t, "place")] = "foreign"
		if _, err := repair.Repair(s.live.state(99), account); err == nil {
			t.Fatalf("accepted %v", s.live)
		}
	})
}
