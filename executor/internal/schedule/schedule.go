// Package schedule decides which run goes next, and when there is room for it.
package schedule

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/stack"
)

// Request is what matters of a run for its slot.
type Request struct {
	ID    string        `json:"id,omitempty"`
	Group string        `json:"group"`
	State stack.StateID `json:"state"`
	Apply bool          `json:"apply"`
	Repo  string        `json:"repo"`
	// Stack is unique within Repo.
	Stack string `json:"stack"`
	// Background goes behind all others, and takes no turn from them.
	Background bool `json:"background,omitempty"`
}

// Scheduler hands out turns. It is safe for concurrent use.
type Scheduler struct {
	limits  Limits
	history *History
	meter   Meter

	mu    sync.Mutex
	queue queue
	// retries wait to run alone.
	retries []*Slot
	// background waits apart from the queue, oldest first.
	background []*Slot
	running    []*Slot
	// applying counts the applies that hold a slot, by state.
	applying map[stack.StateID]int
	// ownMemory is the server's, as last measured.
	ownMemory int64
	// stopSampling is nil while nothing is sampled.
	stopSampling chan struct{}
}

// Slot is one run's claim on the machine. Its fields are under the scheduler's lock.
type Slot struct {
	scheduler *Scheduler
	request   Request
	admitted  chan struct{}
	alone     bool
	cold      bool
	expected  usage
	// leader is the id of the run's first process, or zero while it has none.
	leader   int
	observed observation
}

// New makes a Scheduler. Without a meter it takes every run for busy, and learns nothing.
func New(limits Limits, history *History, meter Meter) *Scheduler {
	s := &Scheduler{limits: limits, history: history, meter: meter, applying: map[stack.StateID]int{}}
	if meter != nil {
		s.ownMemory = meter([]int{self})[self].Memory
	}
	return s
}

// Admit waits for a slot, which must be freed. Applies go first, groups take
// turns, and a state with an apply admits nothing else.
func (s *Scheduler) Admit(ctx context.Context, request Request) (*Slot, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t := &Slot{scheduler: s, request: request, admitted: make(chan struct{})}
	s.change(func() {
		if request.Background {
			s.background = append(s.background, t)
		} else {
			s.queue.add(t)
		}
	})
	if err := t.await(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Adopt counts a run that is already under way, even beyond the limits.
func (s *Scheduler) Adopt(request Request) *Slot {
	t := &Slot{scheduler: s, request: request}
	s.change(func() { s.occupy(t) })
	return t
}

// Idle reports whether no run has a slot.
func (s *Scheduler) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.running) == 0
}

// AwaitSolitude trades a plan's slot for one that it shares with no other run.
func (t *Slot) AwaitSolitude(ctx context.Context) error {
	s := t.scheduler
	s.change(func() {
		s.vacate(t, false)
		t.alone, t.admitted, t.leader, t.observed = true, make(chan struct{}), 0, observation{}
		if t.request.Background {
			s.background = append(s.background, t)
		} else {
			s.retries = append(s.retries, t)
		}
	})
	return t.await(ctx)
}

// Free ends the slot. What the run used can only raise what is expected of its
// stack, since it may have stopped short. Free can be repeated.
func (t *Slot) Free() { t.end(false) }

// Complete is Free for a run whose use is typical of its stack.
func (t *Slot) Complete() { t.end(true) }

func (t *Slot) end(typical bool) {
	s := t.scheduler
	s.change(func() {
		s.withdraw(t)
		s.vacate(t, typical)
	})
}

func (t *Slot) await(ctx context.Context) error {
	select {
	case <-t.admitted:
		return nil
	case <-ctx.Done():
		t.Free()
		return ctx.Err()
	}
}

// change makes a change under the lock, and admits whatever then has room.
func (s *Scheduler) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for s.hasTurnToGive(false) {
		// Nothing goes ahead of a run that does not fit yet, or small ones would starve it.
		t := s.next()
		if t == nil {
			t = s.nextInBackground()
		}
		if t == nil || !s.fits(t) {
			return
		}
		s.withdraw(t)
		s.occupy(t)
		close(t.admitted)
	}
}

func (s *Scheduler) next() *Slot {
	// A waiting apply that is passed over here is behind another on its
	// state, so no plan on that state can overtake it either.
	stateFree := func(t *Slot) bool { return s.applying[t.request.State] == 0 }
	if t := s.queue.first(true, stateFree); t != nil {
		return t
	}
	if i := slices.IndexFunc(s.retries, stateFree); i >= 0 {
		return s.retries[i]
	}
	capped := s.cappedRepos()
	return s.queue.first(false, func(t *Slot) bool { return !capped[t.request.Repo] && stateFree(t) })
}

func (s *Scheduler) nextInBackground() *Slot {
	if !s.hasTurnToGive(true) {
		return nil
	}
	running := 0
	for _, t := range s.running {
		if t.request.Background {
			running++
		}
	}
	// Others come on top of these, so these keep to half of the room.
	if room := cmp.Or(s.limits.Runs, s.limits.Cores); room > 0 && running >= max(1, room/2) {
		return nil
	}
	if i := slices.IndexFunc(s.background, func(t *Slot) bool { return s.applying[t.request.State] == 0 }); i >= 0 {
		return s.background[i]
	}
	return nil
}

func (s *Scheduler) withdraw(t *Slot) {
	s.queue.remove(t)
	s.retries, s.background = without(s.retries, t), without(s.background, t)
}

func (s *Scheduler) occupy(t *Slot) {
	t.expected, t.cold = s.history.expect(t.request), !s.history.knows(t.request.Repo)
	s.running = append(s.running, t)
	s.queue.started(t.request.Group)
	if t.request.Apply {
		s.applying[t.request.State]++
	}
}

func (s *Scheduler) vacate(t *Slot, typical bool) {
	if !slices.Contains(s.running, t) {
		return
	}
	s.running = without(s.running, t)
	s.queue.ended(t.request.Group)
	if len(s.running) == 0 && s.stopSampling != nil {
		close(s.stopSampling)
		s.stopSampling = nil
	}
	if t.request.Apply {
		if s.applying[t.request.State]--; s.applying[t.request.State] == 0 {
			delete(s.applying, t.request.State)
		}
	}
	if t.observed.peak > 0 {
		s.history.record(t.request, t.used(), typical)
	}
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

// maxOvertakes keeps a stream of new groups from starving an old one.
const maxOvertakes = 3

type group struct {
	name           string
	applies, plans []*Slot
	running        int
	// yields is how many new groups may still go ahead of its next turn.
	yields int
}

// queue holds the groups that have runs, waiting or not, in the order of their next turn.
type queue struct{ groups []*group }

func (g *group) waiting(apply bool) *[]*Slot {
	if apply {
		return &g.applies
	}
	return &g.plans
}

func (q *queue) find(name string) *group {
	if i := slices.IndexFunc(q.groups, func(g *group) bool { return g.name == name }); i >= 0 {
		return q.groups[i]
	}
	return nil
}

// join returns the group of that name. A new one goes ahead of those that have had a turn.
func (q *queue) join(name string) *group {
	if g := q.find(name); g != nil {
		return g
	}
	at := len(q.groups)
	for ; at > 0 && q.groups[at-1].yields > 0; at-- {
		q.groups[at-1].yields--
	}
	q.groups = slices.Insert(q.groups, at, &group{name: name})
	return q.groups[at]
}

func (q *queue) add(t *Slot) {
	waiting := q.join(t.request.Group).waiting(t.request.Apply)
	*waiting = append(*waiting, t)
}

func (q *queue) remove(t *Slot) {
	if g := q.find(t.request.Group); g != nil {
		waiting := g.waiting(t.request.Apply)
		*waiting = without(*waiting, t)
		q.dropIfDone(g)
	}
}

func (q *queue) first(apply bool, eligible func(*Slot) bool) *Slot {
	for _, g := range q.groups {
		waiting := *g.waiting(apply)
		if i := slices.IndexFunc(waiting, eligible); i >= 0 {
			return waiting[i]
		}
	}
	return nil
}

func (q *queue) started(name string) {
	g := q.find(name)
	if g == nil {
		g = &group{name: name}
	}
	g.running++
	g.yields = maxOvertakes
	q.groups = append(without(q.groups, g), g)
}

func (q *queue) ended(name string) {
	g := q.find(name)
	g.running--
	q.dropIfDone(g)
}

func (q *queue) dropIfDone(g *group) {
	if g.running+len(g.applies)+len(g.plans) == 0 {
		q.groups = without(q.groups, g)
	}
}

const (
	// spareCore lets in one run more than there are cores, to fill the moments in
	// which the others start, end or write to disk.
	spareCore = 0.5
	// A quiet run counts as waiting after minQuiet if its stack mostly waits, and
	// after maxQuiet if it never does, so that a stalled disk lets no crowd in.
	minQuiet = 300 * time.Millisecond
	maxQuiet = 1500 * time.Millisecond
	// A waiting run will wake, so it keeps a part of its usual share of a core.
	waitingPart    = 0.25
	minWaitingLoad = 1.0 / 16
	// memoryMargin is for peaks between two samples, and runs that grow.
	memoryMargin = 1.1
)

// Limits bound what runs at once. Zero sets no bound.
type Limits struct {
	// Runs counts every run, busy or not.
	Runs  int
	Cores int
	// Memory is for the server and its runs together, in bytes.
	Memory int64
}

// hasTurnToGive holds the checks that are the same for every waiting run.
// Background runs count only against their like.
func (s *Scheduler) hasTurnToGive(toBackground bool) bool {
	var load float64
	runs := 0
	for _, t := range s.running {
		if t.request.Background && !toBackground {
			continue
		}
		if t.alone {
			return false
		}
		load, runs = load+t.load(), runs+1
	}
	return (s.limits.Runs == 0 || runs < s.limits.Runs) &&
		(s.limits.Cores == 0 || load < float64(s.limits.Cores)+spareCore)
}

// load is the part of a core that the run holds.
func (t *Slot) load() float64 {
	share := t.expected.BusyShare
	if t.observed.quiet < minQuiet+time.Duration(share*float64(maxQuiet-minQuiet)) {
		return 1
	}
	return max(share*waitingPart, minWaitingLoad)
}

// fits reports whether the memory would do if every run reached its peak at once.
func (s *Scheduler) fits(t *Slot) bool {
	switch {
	case len(s.running) == 0:
		return true
	case t.alone:
		return false
	case s.limits.Memory == 0:
		return true
	}
	peaks := s.history.expect(t.request).Memory
	for _, other := range s.running {
		peaks += max(other.expected.Memory, other.observed.peak)
	}
	return s.ownMemory+int64(float64(peaks)*memoryMargin) <= s.limits.Memory
}

// cappedRepos are those that get no more turns until one of their plans is
// complete. Their first runs all sleep while one of them installs a provider,
// which says nothing about what they need once they wake.
func (s *Scheduler) cappedRepos() map[string]bool {
	if s.limits.Cores == 0 {
		return nil
	}
	runs, capped := map[string]int{}, map[string]bool{}
	for _, t := range s.running {
		if t.request.Background {
			continue
		}
		repo := t.request.Repo
		if runs[repo]++; runs[repo] > s.limits.Cores && !s.history.knows(repo) {
			capped[repo] = true
		}
	}
	return capped
}

// Wait is why a run has not begun.
type Wait int

// The reasons.
const (
	// Admitted is for a run that has its slot.
	Admitted Wait = iota + 1
	// ForApply is for an apply on the run's state.
	ForApply
	// ForFirstPlan is for the end of any plan of a repository whose needs are not known yet.
	ForFirstPlan
	// ForRetry is for a run that was killed, and is made again alone.
	ForRetry
	ForLimit
	ForCores
	ForMemory
	// ForOthers is for runs that are ahead in the queue.
	ForOthers
)

// Waits tells, by Request.ID, what keeps each run that has asked for a slot.
func (s *Scheduler) Waits() map[string]Wait {
	s.mu.Lock()
	defer s.mu.Unlock()
	waits := map[string]Wait{}
	var foreground []*Slot
	for _, t := range s.running {
		if waits[t.request.ID] = Admitted; !t.request.Background {
			foreground = append(foreground, t)
		}
	}
	for _, t := range s.background {
		waits[t.request.ID] = ForOthers
	}
	var shared Wait
	switch {
	case slices.ContainsFunc(foreground, func(t *Slot) bool { return t.alone }):
		shared = ForRetry
	case s.limits.Runs > 0 && len(foreground) >= s.limits.Runs:
		shared = ForLimit
	case !s.hasTurnToGive(false):
		shared = ForCores
	}
	next, capped := s.next(), s.cappedRepos()
	for _, g := range s.queue.groups {
		for _, t := range slices.Concat(g.applies, g.plans) {
			wait := ForOthers
			switch {
			case s.applying[t.request.State] > 0:
				wait = ForApply
			case !t.request.Apply && capped[t.request.Repo]:
				wait = ForFirstPlan
			case shared != 0:
				wait = shared
			case t == next:
				wait = ForMemory
			}
			waits[t.request.ID] = wait
		}
	}
	return waits
}
