package schedule

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const megabyte = 1e6

// runs asks for turns in the background, and notes who gets them.
type runs struct {
	t         *testing.T
	scheduler *Scheduler
	admitted  []string
	slots     map[string]*Slot
	ends      map[string]context.CancelFunc
}

func within(t *testing.T, limits Limits, test func(*runs)) {
	history := loaded(t, filepath.Join(t.TempDir(), "usage.json"))
	synctest.Test(t, func(t *testing.T) {
		test(&runs{t: t, scheduler: New(limits, history, nil), slots: map[string]*Slot{}, ends: map[string]context.CancelFunc{}})
	})
}

func loaded(t *testing.T, path string) *History {
	history, err := LoadHistory(path)
	if err != nil {
		t.Fatal(err)
	}
	return history
}

func (r *runs) ask(name string, request Request) {
	ctx, end := context.WithCancel(r.t.Context())
	r.ends[name], request.Stack = end, name
	go func() {
		if slot, err := r.scheduler.Admit(ctx, request); err == nil {
			r.noteAdmitted()
			<-ctx.Done()
			slot.Free()
			slot.Free()
		}
	}()
	synctest.Wait()
}

// noteAdmitted goes by the scheduler's order, since runs that are admitted together wake in any.
func (r *runs) noteAdmitted() {
	r.scheduler.mu.Lock()
	defer r.scheduler.mu.Unlock()
	for _, t := range r.scheduler.running {
		if name := t.request.Stack; r.slots[name] == nil {
			r.admitted, r.slots[name] = append(r.admitted, name), t
			t.leader = -len(r.admitted)
		}
	}
}

// plan asks for stacks of those names, each in the group of its first letter.
func (r *runs) plan(names string) {
	for name := range strings.FieldsSeq(names) {
		r.ask(name, Request{Group: name[:1]})
	}
}

func (r *runs) remember(stack string, megabytes int64, busyShare float64) {
	r.scheduler.history.record(Request{Stack: stack}, usage{Memory: megabytes * megabyte, BusyShare: busyShare}, true)
}

// pass feeds in a sample in which the server has 50 MB, and each run that memory and that part of a core.
func (r *runs) pass(elapsed time.Duration, megabytes int64, cores float64) {
	uses := map[int]Use{self: {Memory: 50 * megabyte}}
	r.scheduler.change(func() {
		for _, t := range r.scheduler.running {
			uses[t.leader] = Use{Memory: megabytes * megabyte, CPU: t.observed.cpu + time.Duration(cores*float64(elapsed))}
		}
	})
	r.scheduler.observe(uses, elapsed)
	synctest.Wait()
}

// end frees the runs' turns, or withdraws them, one by one.
func (r *runs) end(names ...string) {
	for _, name := range names {
		r.ends[name]()
		synctest.Wait()
	}
}

func (r *runs) expect(order string) {
	r.t.Helper()
	synctest.Wait()
	if got := strings.Join(r.admitted, " "); got != order {
		r.t.Fatalf("admitted %q, want %q", got, order)
	}
}

func TestGroupsTakeTurnsAfterApplies(t *testing.T) {
	within(t, Limits{Runs: 1}, func(r *runs) {
		for _, name := range []string{"a1", "a2", "a3", "b1", "b2"} {
			r.ask(name, Request{Group: name[:1], State: "planned"})
		}
		r.ask("apply", Request{Group: "c", State: "applied", Apply: true})
		r.expect("a1")
		r.end("a1", "apply", "b1", "a2", "b2")
		r.expect("a1 apply b1 a2 b2 a3")
	})
}

func TestApplyHasItsStateToItself(t *testing.T) {
	within(t, Limits{Runs: 3}, func(r *runs) {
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
	within(t, Limits{Runs: 1}, func(r *runs) {
		first, second := r.scheduler.Adopt(Request{}), r.scheduler.Adopt(Request{})
		r.ask("withdrawn", Request{State: "s", Apply: true})
		r.ask("plan", Request{State: "s"})
		r.end("withdrawn")
		first.Free()
		r.expect("")
		second.Free()
		r.expect("plan")
	})
}

func TestNewGroupsGoFirstButNotForever(t *testing.T) {
	within(t, Limits{Runs: 2}, func(r *runs) {
		r.plan("a1 a2 a3 a4 b c d e")
		r.end("a1", "b", "c", "d", "a3")
		r.expect("a1 a2 b c d a3 e")
	})
}

func TestOnlyBusyRunsHoldCores(t *testing.T) {
	within(t, Limits{Cores: 2}, func(r *runs) {
		r.remember("earlier", 200, 0.1)
		r.plan("a1 a2 a3 a4 a5 a6 a7 a8")
		r.pass(time.Second, 200, 0.2) // Slowed down, and not waiting.
		r.expect("a1 a2 a3")
		r.pass(time.Second, 200, 0)
		r.expect("a1 a2 a3 a4 a5 a6")
		r.pass(time.Second, 200, 0.3)
		r.end("a1", "a2", "a3")
		r.expect("a1 a2 a3 a4 a5 a6")
		r.end("a4")
		r.expect("a1 a2 a3 a4 a5 a6 a7")
	})
}

func TestAPauseOfStacksThatNeverWaitLetsNobodyIn(t *testing.T) {
	within(t, Limits{Cores: 1}, func(r *runs) {
		r.remember("earlier", 200, 1)
		r.plan("a1 a2 a3")
		r.pass(time.Second, 200, 0)
		r.expect("a1 a2")
		r.pass(time.Second, 200, 0)
		r.expect("a1 a2 a3")
	})
}

func TestWaitingRunsKeepTheirPeaksReserved(t *testing.T) {
	within(t, Limits{Cores: 8, Memory: 700 * megabyte}, func(r *runs) {
		r.remember("earlier", 200, 0)
		r.plan("a1")
		r.pass(time.Minute, 10, 0)
		r.plan("a2 a3 a4")
		r.pass(time.Minute, 10, 0)
		r.expect("a1 a2") // A third would fit but for the server.
		r.pass(time.Second, 400, 1)
		r.end("a1")
		r.expect("a1 a2")
		r.end("a2")
		r.expect("a1 a2 a3 a4")
	})
}

func TestALargeRunIsNeitherStarvedNorRefused(t *testing.T) {
	within(t, Limits{Runs: 8, Memory: 500 * megabyte}, func(r *runs) {
		r.remember("large", 900, 1)
		for _, name := range []string{"s1", "s2", "s3"} {
			r.remember(name, 100, 1)
		}
		r.plan("s1 s2 large s3")
		r.end("s1")
		r.expect("s1 s2")
		r.end("s2")
		r.expect("s1 s2 large")
		r.end("large")
		r.expect("s1 s2 large s3")
	})
}

func TestAColdRepositoryIsCappedUntilAPlanIsComplete(t *testing.T) {
	within(t, Limits{Cores: 2}, func(r *runs) {
		r.plan("a1 a2 a3 a4 a5 a6 a7")
		r.pass(time.Minute, 20, 0)
		r.ask("other", Request{Group: "b", Repo: "other"})
		r.expect("a1 a2 a3 other")
		r.end("other", "a1")
		r.pass(time.Minute, 20, 0)
		r.expect("a1 a2 a3 other a4")
		r.slots["a2"].Complete()
		r.expect("a1 a2 a3 other a4 a5 a6")
	})
}

func TestTheRunThatFilledTheCachesIsSoonForgotten(t *testing.T) {
	within(t, Limits{Cores: 2, Memory: 500 * megabyte}, func(r *runs) {
		r.plan("a1 a2 a3 a4 a5")
		r.pass(time.Second, 400, 1)
		r.slots["a1"].Complete()
		r.pass(time.Second, 200, 1)
		r.expect("a1 a2")
		r.slots["a2"].Complete()
		r.expect("a1 a2 a3 a4")
	})
}

func TestARetryRunsAlone(t *testing.T) {
	within(t, Limits{Runs: 2}, func(r *runs) {
		r.plan("a1 a2 a3")
		alone := make(chan error, 1)
		go func() { alone <- r.slots["a1"].AwaitSolitude(r.t.Context()) }()
		r.expect("a1 a2")
		if len(alone) > 0 {
			r.t.Fatal("the retry began beside another run")
		}
		r.end("a2")
		if err := <-alone; err != nil {
			r.t.Fatal(err)
		}
		r.expect("a1 a2")
		r.end("a1")
		r.expect("a1 a2 a3")
	})
}

func TestSamplingEndsWithTheLastRun(t *testing.T) {
	history := loaded(t, filepath.Join(t.TempDir(), "usage.json"))
	// The test fails if a goroutine is left.
	synctest.Test(t, func(t *testing.T) {
		const leader = -1
		sampled := make(chan struct{})
		s := New(Limits{}, history, func(roots []int) map[int]Use {
			if roots[0] == leader {
				sampled <- struct{}{}
			}
			return map[int]Use{leader: {Memory: megabyte}}
		})
		slot := s.Adopt(Request{})
		slot.Watch(leader)
		<-sampled
		synctest.Wait()
		slot.Complete()
		if got := history.expect(Request{}).Memory; got != megabyte {
			t.Errorf("%d bytes are expected", got)
		}
	})
}

func TestHistoryIsBoundedAndSurvives(t *testing.T) {
	path := filepath.Join(t.TempDir(), "usage.json")
	history := loaded(t, path)
	for i := range maxEntries + 1 {
		history.record(Request{Stack: fmt.Sprint(i)}, usage{Memory: int64(2*maxEntries - i)}, true)
	}
	history.record(Request{Stack: "5000"}, usage{Memory: 1}, false)
	history.record(Request{Stack: "killed"}, usage{Memory: megabyte}, false)
	if err := history.Save(0); err != nil {
		t.Fatal(err)
	}
	history = loaded(t, path)
	if n := len(history.records.Stacks); n > maxEntries {
		t.Errorf("%d stacks are kept", n)
	}
	for request, want := range map[Request]int64{
		{Stack: "5000"}: 5000, {Stack: "killed"}: megabyte, {Stack: "new"}: 5007, {Repo: "new"}: unknownMemory,
	} {
		if got := history.expect(request).Memory; got != want {
			t.Errorf("%+v is expected to take %d, want %d", request, got, want)
		}
	}

	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if history, err := LoadHistory(path); err == nil || history.knows("") {
		t.Errorf("a damaged file gave %v", err)
	}
}
