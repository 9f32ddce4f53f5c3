// Package jobwatch follows an apply to tell what came of its one-shot jobs.
package jobwatch

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/origin"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/internal/stack"
)

// Watch holds what is known of a plan's jobs. It is safe for concurrent use.
type Watch struct {
	jobs      []*job
	byAddress map[string]*job

	mu       sync.Mutex
	stopping bool
}

type job struct {
	stack.PlannedJob
	outcome  stack.JobOutcome
	vanished bool
	// checked is set for a job that needs no look after the apply.
	checked bool
	// An address can have deposed objects to delete too, and events do not tell them apart.
	deletesBegun, deletesDone int
}

// New starts with no job begun.
func New(planned []stack.PlannedJob) *Watch {
	w := &Watch{byAddress: map[string]*job{}}
	for _, p := range planned {
		j := &job{PlannedJob: p, outcome: stack.JobNotStarted}
		w.jobs, w.byAddress[p.Address] = append(w.jobs, j), j
	}
	return w
}

// Runs reports whether the plan runs any job.
func (w *Watch) Runs() bool {
	return slices.ContainsFunc(w.jobs, func(j *job) bool { return j.Action == stack.JobRun })
}

func (w *Watch) runs(address string) bool {
	j := w.byAddress[address]
	return j != nil && j.Action == stack.JobRun
}

// Note takes the apply's next event.
func (w *Watch) Note(event engine.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopping = w.stopping || event.Kind == engine.Interrupt
	if event.Kind == engine.Diagnostic && event.Diagnostic.Summary == "Resource postcondition failed" {
		w.notePostcondition(event.Diagnostic)
	}
	j := w.byAddress[event.Address]
	if j == nil {
		return
	}
	creates, deletes := event.Action == tfjson.ActionCreate, event.Action == tfjson.ActionDelete
	running := j.outcome == stack.JobRunning
	switch kind := event.Kind; {
	case kind == engine.ApplyStart && creates:
		// That type exists only in the state, and so cannot vanish.
		j.outcome, j.checked = stack.JobRunning, j.checked || event.Type == "terraform_data"
	case kind == engine.ApplyComplete && creates && running:
		j.outcome = stack.JobDone
	// A provisioner's failure counts even where on_failure lets the create complete.
	case (kind == engine.ApplyErrored && creates || kind == engine.ProvisionErrored) && running:
		if j.outcome = stack.JobFailed; w.stopping {
			j.outcome = stack.JobInterrupted
		}
	case kind == engine.ApplyStart && deletes:
		j.deletesBegun++
	case kind == engine.ApplyComplete && deletes:
		j.deletesDone++
	// The relay cannot always tell which job it was, but the engine can.
	case kind == engine.Diagnostic && event.Diagnostic.Summary == vanishedSummary:
		j.vanished = true
	}
}

var resourceBlock = regexp.MustCompile(`^resource "([^"]+)" "([^"]+)"`)

// notePostcondition fails a job whose create has completed. The engine may name
// only the resource's block, and then none of its instances is known to have passed.
func (w *Watch) notePostcondition(d tfjson.Diagnostic) {
	patterns := stack.OneShot{Resources: []string{d.Address}}
	if d.Address == "" && d.Snippet != nil && d.Snippet.Context != nil {
		if block := resourceBlock.FindStringSubmatch(*d.Snippet.Context); block != nil {
			patterns.Resources = []string{block[1] + "." + block[2], "module.*." + block[1] + "." + block[2]}
		}
	}
	for _, j := range w.jobs {
		if j.outcome == stack.JobDone && patterns.Lists(j.Address) {
			j.outcome = stack.JobFailed
		}
	}
}

// Unchecked returns the jobs that seem done, and that nobody has asked the provider for.
func (w *Watch) Unchecked() []string {
	return w.addresses(func(j *job) bool { return j.Action == stack.JobRun && j.outcome == stack.JobDone && !j.checked })
}

// NoteVanished takes resources that were gone right after they were created.
func (w *Watch) NoteVanished(addresses ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, address := range addresses {
		if j := w.byAddress[address]; j != nil {
			j.vanished = true
		}
	}
}

// Vanished returns the jobs whose outcome is JobUnknown.
func (w *Watch) Vanished() []string {
	return w.addresses(func(j *job) bool { return j.Action == stack.JobRun && j.vanished })
}

// Records tells, once the apply has ended, what came of each job that the plan runs.
func (w *Watch) Records() []stack.JobRecord {
	w.mu.Lock()
	defer w.mu.Unlock()
	var records []stack.JobRecord
	for _, j := range w.jobs {
		record := stack.JobRecord{Address: j.Address, Gated: j.Gated, Outcome: j.outcome}
		switch {
		case j.Action != stack.JobRun:
			continue
		case j.vanished:
			record.Outcome = stack.JobUnknown
		case j.outcome == stack.JobRunning:
			record.Outcome = stack.JobInterrupted
		}
		records = append(records, record)
	}
	return records
}

// Removed returns the jobs that are gone from the state as planned. whole says that
// all of the plan was applied: a job that had vanished goes without a delete.
func (w *Watch) Removed(whole bool) []string {
	return w.addresses(func(j *job) bool {
		deleted := j.deletesDone > 0 && j.deletesDone == j.deletesBegun
		return (j.Action == stack.JobCleanUp || j.Action == stack.JobDestroy) && (whole || deleted)
	})
}

func (w *Watch) addresses(keep func(*job) bool) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var addresses []string
	for _, j := range w.jobs {
		if keep(j) {
			addresses = append(addresses, j.Address)
		}
	}
	return addresses
}

const vanishedSummary = "The job vanished before its end was seen"

var errVanished = errors.New(vanishedSummary + "\nThe provider reported no error, but the job no longer exists, so nobody knows whether it succeeded") //nolint:staticcheck // It is shown as a diagnostic.

// checker asks for each job right after its create, since the kubernetes
// provider takes a job that is deleted while it waits for one that has succeeded.
type checker struct {
	watch   *Watch
	changes []*tfjson.ResourceChange
	// jobs are the changes that run one.
	jobs    []*tfjson.ResourceChange
	doubted func(resourceType string, err error)
}

// Checker returns an observer that fails the create of a job that has vanished,
// and sees to the jobs of the relayed providers. Where a provider cannot say,
// its word that the create succeeded stands, and doubted is called.
func (w *Watch) Checker(changes []*tfjson.ResourceChange, relayed func(provider string) bool, doubted func(resourceType string, err error)) relay.Observer {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := checker{watch: w, changes: changes, doubted: doubted}
	for _, change := range changes {
		if w.runs(change.Address) && relayed(change.ProviderName) {
			c.jobs = append(c.jobs, change)
			w.byAddress[change.Address].checked = true
		}
	}
	return c
}

func (c checker) Watches(provider, resourceType string) bool {
	return slices.ContainsFunc(c.jobs, func(j *tfjson.ResourceChange) bool { return j.ProviderName == provider && j.Type == resourceType })
}

func (checker) Before(context.Context, *relay.Change) error { return nil }

func (c checker) After(ctx context.Context, change *relay.Change, reply relay.Reply) error {
	if !change.Prior.IsNull() || reply.Failed {
		return nil
	}
	candidates := origin.Candidates(c.changes, origin.Call{Provider: change.Provider, Type: change.Type, Prior: change.Prior, Planned: change.Planned})
	// What cannot be told from a job is checked like one.
	if len(candidates) > 0 && !slices.ContainsFunc(candidates, func(o origin.Object) bool { return c.watch.runs(o.Address) }) {
		return nil
	}
	if !namesNothing(reply.New) {
		exists, err := reply.Exists(ctx)
		if err != nil {
			c.doubted(change.Type, err)
		}
		if exists || err != nil {
			return nil //nolint:nilerr // A failed read is no reason to taint a job, which would then run again.
		}
	}
	if len(candidates) == 1 {
		c.watch.NoteVanished(candidates[0].Address)
	}
	return errVanished
}

// namesNothing goes by the plugin SDK's sign for an object that is gone.
func namesNothing(state cty.Value) bool {
	return state.IsNull() || state.Type().HasAttribute("id") && state.GetAttr("id").RawEquals(cty.StringVal(""))
}
