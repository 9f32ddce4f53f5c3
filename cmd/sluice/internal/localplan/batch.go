package localplan

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// batch plans all stacks side by side. Nothing is applied between them, so order
// matters only to what each result means.
type batch struct {
	Request
	runner     *executor.Executor
	commit     string
	tasks      map[string]*task
	stateLocks map[stack.StateID]*sync.Mutex
}

// task is one stack's work. Each function does its part once, and waits for it.
type task struct {
	// planned is the stack's own result, and settled is that in the light of its upstream.
	planned, settled func() Outcome
	loop             string
}

func newBatch(request Request, runner *executor.Executor, commit string) *batch {
	return &batch{Request: request, runner: runner, commit: commit, tasks: map[string]*task{}, stateLocks: map[stack.StateID]*sync.Mutex{}}
}

func (b *batch) run(ctx context.Context) []Outcome {
	for _, s := range b.Stacks {
		b.stateLocks[s.Declared] = new(sync.Mutex)
		b.tasks[s.Name] = &task{
			planned: sync.OnceValue(func() Outcome { return b.plan(ctx, rand.Text(), s) }),
			settled: sync.OnceValue(func() Outcome { return b.settle(s) }),
			loop:    s.Loop,
		}
	}
	outcomes := make([]Outcome, len(b.Stacks))
	var running sync.WaitGroup
	for i, s := range b.Stacks {
		running.Go(func() {
			outcomes[i] = b.tasks[s.Name].settled()
			b.Progress.Finished(outcomes[i])
		})
	}
	running.Wait()
	return outcomes
}

func (b *batch) plan(ctx context.Context, id string, s impact.Stack) Outcome {
	switch {
	case s.Removed:
		return Outcome{Name: s.Name, Dir: s.Dir, Status: Removed}
	case s.Error != "":
		return outcomeOf(s, runspec.Result{Outcome: runspec.Failed, Error: s.Error})
	}
	b.stateLocks[s.Declared].Lock()
	defer b.stateLocks[s.Declared].Unlock()
	result, err := b.execute(ctx, runspec.Spec{
		Version: runspec.Version, ID: id, Op: runspec.Plan, ReadOnly: true,
		Source: runspec.Source{Repo: b.Repo, Commit: b.commit}, Stack: s.Definition, State: s.Declared, Redact: b.Redact,
	})
	if err != nil {
		result = runspec.Result{Outcome: runspec.Cancelled}
	}
	o := outcomeOf(s, result)
	o.Warnings = append(o.Warnings, b.differencesFromPlanByHand(s, result)...)
	return o
}

// execute returns an error only if ctx ends before the run has its slot.
func (b *batch) execute(ctx context.Context, spec runspec.Spec) (runspec.Result, error) {
	slot, err := b.runner.Admit(ctx, spec)
	if err != nil {
		return runspec.Result{}, err
	}
	b.Progress.Started(spec.Stack.Name)
	defer b.Progress.Stopped(spec.Stack.Name)

	cancelled := make(chan struct{})
	keepRunning := context.AfterFunc(ctx, func() {
		b.runner.Cancel(spec.ID)
		close(cancelled)
	})
	// A supervisor outlives a caller that stops waiting for it.
	result, err := slot.Run(context.WithoutCancel(ctx))
	if !keepRunning() {
		// Cancel writes to the directory that is about to be removed.
		<-cancelled
	}
	// A failure leaves a log in a cache, which is no reason to withhold the plan.
	_ = b.runner.Forget(context.WithoutCancel(ctx), spec.ID)
	return result, err
}

func (b *batch) settle(s impact.Stack) Outcome {
	o := b.tasks[s.Name].planned()
	if s.Error != "" || o.Status == Removed || o.Status == Cancelled {
		return o
	}
	for _, name := range s.DependsOn {
		t := b.tasks[name]
		if t == nil {
			continue
		}
		upstream := t.planned()
		// The members of a loop would wait for each other.
		if s.Loop == "" || t.loop != s.Loop {
			upstream = t.settled()
		}
		if upstream.changesOutputs() || upstream.Status == Waiting {
			o.WaitsFor = append(o.WaitsFor, name)
		}
	}
	if o.WaitsFor == nil && o.Plan != nil {
		o.WaitsFor = o.Plan.Mocked
	}
	if len(o.WaitsFor) > 0 {
		o.Status = Waiting
	}
	return o
}
