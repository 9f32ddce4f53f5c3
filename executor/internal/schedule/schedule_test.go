package schedule

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

// runs asks for slots in the background, and notes who gets them.
type runs struct {
	t         *testing.T
	scheduler *Scheduler
	mu        sync.Mutex
	admitted  []string
	ends      map[string]context.CancelFunc
}

func withSlots(t *testing.T, slots int, test func(*runs)) {
	synctest.Test(t, func(t *testing.T) {
		test(&runs{t: t, scheduler: New(slots), ends: map[string]context.CancelFunc{}})
	})
}

func (r *runs) ask(name string, request Request) {
	ctx, end := context.WithCancel(r.t.Context())
	r.ends[name] = end
	go func() {
		if free, err := r.scheduler.Admit(ctx, request); err == nil {
			r.mu.Lock()
			r.admitted = append(r.admitted, name)
			r.mu.Unlock()
			<-ctx.Done()
			free()
			free()
		}
	}()
	synctest.Wait()
}

// end frees the runs' slots, or withdraws them, one by one.
func (r *runs) end(names ...string) {
	for _, name := range names {
		r.ends[name]()
		synctest.Wait()
	}
}

func (r *runs) expect(order string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.admitted, " "); got != order {
		r.t.Fatalf("admitted %q, want %q", got, order)
	}
}

func TestGroupsTakeTurnsAfterApplies(t *testing.T) {
	withSlots(t, 1, func(r *runs) {
		for _, name := range []string{"a1", "a2", "a3", "b1", "b2"} {
			r.ask(name, Request{Group: name[:1], State: "planned"})
		}
		r.ask("apply", Request{Group: "c", State: "applied", Apply: true})
		r.expect("a1")
		r.end("a1", "apply", "a2", "b1", "a3")
		r.expect("a1 apply a2 b1 a3 b2")
	})
}

func TestApplyHasItsStateToItself(t *testing.T) {
	withSlots(t, 3, func(r *runs) {
		r.ask("first", Request{State: "s", Apply: true})
		r.ask("plan", Request{State: "s"})
		r.ask("second", Request{State: "s", Apply: true})
		r.ask("elsewhere", Request{State: "t"})
		r.expect("first elsewhere")
		r.end("first")
		r.expect("first elsewhere second")
		r.end("second")
		r.expect("first elsewhere second plan")
	})
}

func TestAdoptedRunsCountAndWithdrawnOnesDoNot(t *testing.T) {
	withSlots(t, 1, func(r *runs) {
		first, second := r.scheduler.Adopt(Request{}), r.scheduler.Adopt(Request{})
		r.ask("withdrawn", Request{State: "s", Apply: true})
		r.ask("plan", Request{State: "s"})
		r.end("withdrawn")
		first()
		r.expect("")
		second()
		r.expect("plan")
	})
}
