package oneshot

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

// ordinary is what the plans so far have shown. An address enters each set at
// most once, and every further plan needs a new entry, so they come to an end.
type ordinary struct {
	Request
	engine Engine
	// These go by stored address.
	stored           map[string]Stored
	holding, dropped map[string]bool
	replace          []string
	// gated is nil until a probe has been made.
	gated map[string]bool
}

// job is an instance of an ordinary plan, which may turn out to be no job.
type job struct {
	instance
	// record has no outcome if there is none.
	record                      stack.JobRecord
	listed, gated, held, wanted bool
	// gone is set if the state had it and the refresh did not find it.
	gone bool
}

func (j job) recorded() bool { return j.record.Outcome != "" }

func (j job) unfinished() bool {
	return j.recorded() && j.record.Outcome != stack.JobDone || j.tainted && (j.listed || j.gated || j.recorded())
}

// planOrdinary makes a plan that runs no job unless it is new, changed or named by -replace.
func (r Request) planOrdinary(e Engine) (Verdict, error) {
	o := &ordinary{Request: r, engine: e, stored: map[string]Stored{}, holding: map[string]bool{}, dropped: map[string]bool{}}
	if err := o.readState(); err != nil {
		return Verdict{}, err
	}
	for why := ""; ; {
		made, err := e.Plan(Step{Why: why, Replace: o.replace, Hold: slices.Sorted(maps.Keys(o.holding))})
		if err != nil {
			return Verdict{}, err
		}
		jobs := o.jobsOf(made)
		// All else that this plan shows may come from a wrong hold.
		if why = o.correctHolds(jobs); why != "" {
			continue
		}
		if err := o.refusal(jobs, made); err != nil {
			return Verdict{}, err
		}
		if why, err = o.probeTainted(jobs, made); err != nil {
			return Verdict{}, err
		}
		if changed := o.rerunChanged(jobs); changed != "" {
			why = changed
		}
		if why == "" {
			return o.judge(jobs, made), nil
		}
	}
}

func (o *ordinary) readState() error {
	if len(o.OneShot.Resources) == 0 {
		return nil
	}
	stored, err := o.engine.State()
	for _, s := range stored {
		o.stored[s.Address] = s
		j := o.describe(instance{address: s.Address, storedAs: s.Address})
		// A gated job is about to go, so to hold it would only cost a plan.
		if o.listsStored(s) && o.mayHold(j) && !j.gated {
			o.holding[s.Address] = true
		}
	}
	return err
}

func (r Request) listsStored(s Stored) bool {
	return r.OneShot.Lists(s.Address) && !strings.HasSuffix(s.Address, deposedMark)
}

func (o *ordinary) describe(i instance) job {
	stored, wasStored := o.stored[i.storedAs]
	i.tainted = i.tainted || stored.Tainted
	record, _ := o.record(i)
	return job{
		instance: i, record: record, listed: o.OneShot.Lists(i.address), gated: record.Gated || o.gated[i.address],
		wanted: slices.Contains(o.Flags.Replace, i.address),
		// Old engines report no drift.
		gone: i.vanished() || wasStored && i.actions().Create(),
	}
}

func (o *ordinary) jobsOf(made Made) []job {
	var jobs []job
	for _, i := range instancesOf(made.Plan) {
		j := o.describe(i)
		j.held = i.refreshed && slices.Contains(made.Held, i.storedAs)
		jobs = append(jobs, j)
	}
	return jobs
}

func (o *ordinary) mayHold(j job) bool {
	_, stored := o.stored[j.storedAs]
	return o.engine.Relayed && stored && j.listed && !j.unfinished() && !j.wanted && !o.dropped[j.storedAs]
}

// needsHold is true for a vanished job that the plan would run, or leave for the next plan to run.
func (o *ordinary) needsHold(j job) bool {
	return j.listed && j.gone && !j.wanted && !o.dropped[j.storedAs] && (j.runs() || o.Flags.RefreshOnly && !j.gated)
}

func (o *ordinary) release(j job) {
	delete(o.holding, j.storedAs)
	o.dropped[j.storedAs] = true
}

// correctHolds follows moves, which only a plan shows.
func (o *ordinary) correctHolds(jobs []job) (why string) {
	var wrong []string
	for _, j := range jobs {
		switch {
		case j.held && !o.mayHold(j):
			o.release(j)
		case o.needsHold(j) && o.mayHold(j) && !o.holding[j.storedAs]:
			o.holding[j.storedAs] = true
		default:
			continue
		}
		wrong = append(wrong, j.address)
	}
	return again("the state alone did not tell whether to hold %s", wrong)
}

// rerunChanged turns each change of a listed job into a run, or into nothing if it is gone from the code too.
func (o *ordinary) rerunChanged(jobs []job) (why string) {
	var changed []string
	for _, j := range jobs {
		switch {
		case j.held && (j.runs() || j.updated() || j.deleted()):
			o.release(j)
		case j.listed && j.reconfigured() && !slices.Contains(o.replace, j.address):
			o.replace = append(o.replace, j.address)
		default:
			continue
		}
		changed = append(changed, j.address)
	}
	return again("the code of the job %s has changed", changed)
}

// probeTainted finds out whether a tainted instance that is to go is a job that
// failed before there was a ledger. The plan is then made anew, since a probe
// can rewrite files that an apply reads.
func (o *ordinary) probeTainted(jobs []job, made Made) (why string, err error) {
	name := o.Variable()
	if name == "" || o.gated != nil || !slices.ContainsFunc(jobs, func(j job) bool { return j.tainted && j.deleted() }) {
		return "", nil
	}
	on, err := o.engine.Plan(Step{
		Probe: true, Enabled: true, Why: fmt.Sprintf("planning with %s = true, unseen, to learn whether the tainted resource is a job", name),
	})
	if err != nil {
		return "", err
	}
	o.gated = map[string]bool{}
	ungated := remaining(instancesOf(made.Plan))
	for _, address := range remaining(instancesOf(on.Plan)) {
		_, found := slices.BinarySearch(ungated, address)
		o.gated[address] = !found
	}
	return fmt.Sprintf("it is no job; planning with %s = false again", name), o.refusal(o.jobsOf(made), made)
}
