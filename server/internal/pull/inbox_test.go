package pull

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/store"
)

func TestOnlyTheEndsOfSomePlansAreHeldAndNotForLong(t *testing.T) {
	stored := &store.Pull{Stacks: []*store.Stack{{Phase: store.Applying, Run: "apply"}}}
	var all []store.Event
	ended := func(run string, age time.Duration) store.Event {
		return store.Event{Kind: store.RunEnded, Run: run, At: time.Now().Add(-age)}
	}
	for i := range 4000 {
		stored.Stacks = append(stored.Stacks, &store.Stack{Phase: store.Planning, Run: fmt.Sprint(i)})
		all = append(all, ended(fmt.Sprint(i), 0))
	}
	for name, c := range map[string]struct {
		events []store.Event
		want   bool
	}{
		"some plans":     {all[:2], true},
		"all plans":      {all, false},
		"an old end":     {[]store.Event{ended("0", time.Minute), all[1]}, false},
		"with an apply":  {[]store.Event{all[0], ended("apply", 0)}, false},
		"with a comment": {[]store.Event{all[0], {Kind: store.Commented}}, false},
	} {
		if got := awaitsMorePlans(stored, c.events); got != c.want {
			t.Errorf("%s: held is %t", name, got)
		}
	}
}
