package decide

import (
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// Branch plans a default branch's tip as a pull request's stacks would be. It
// stores no pull request and takes no lock.
type Branch struct{ d *decision }

// ReadBranch brings the catalog and the owners of states in line with a report on the tip.
func ReadBranch(tx store.Tx, repo vcs.Repo, name, tip string, report *impact.Report) Branch {
	id, source := vcs.PullID{Repo: repo}, store.Source{Head: tip, Branch: name, Tip: tip, Before: tip, Commit: tip, Merged: true}
	pull := &store.Pull{ID: id, ForgePull: store.ForgePull{Head: tip, HeadBranch: name, BaseBranch: name}, Source: source, Policy: report.Policy}
	d := newDecision(tx, Input{Pull: id, Facts: &Facts{Source: source, Report: report}}, pull)
	d.recordOwners(report.Owners)
	d.catalogReport(report)
	return Branch{d}
}

// Plan returns a read-only plan of a stack on a state, and the guards that hold for it.
func (b Branch) Plan(found impact.Stack, state stack.StateID, now time.Time) (runspec.Spec, stack.Guards) {
	d, s := b.d, &store.Stack{Declaration: declarationOf(found), State: state}
	d.takeOnGuards(s)
	d.Now = now
	spec := d.stamp(d.planSpec(s))
	spec.ReadOnly, spec.Background, spec.Protect, spec.Policies = true, true, nil, nil
	return spec, s.Rules
}

// Again returns a plan of a Branch anew, on the state that its stack was found to use.
func Again(tx store.Tx, spec runspec.Spec, state stack.StateID, now time.Time) runspec.Spec {
	// The old ID sets the new one apart from all others of this moment.
	d := newDecision(tx, Input{Pull: vcs.PullID{Repo: vcs.Repo{Path: spec.ID}}, Now: now}, &store.Pull{})
	spec.ID, spec.State, spec.Jobs = d.newID(), state, d.jobRecords(state)
	return spec
}

// Checked records what a plan of a Branch has learnt of its state.
func Checked(tx store.Tx, run store.Run, declared stack.StateID) {
	if run.Result.Outcome != runspec.Succeeded {
		return
	}
	d := newDecision(tx, Input{Pull: run.Pull, Now: run.Ended}, &store.Pull{})
	s := &store.Stack{Declaration: store.Declaration{Definition: run.Spec.Stack, Declared: declared}, State: run.Spec.State}
	d.confirmState(s, run.Result.State)
	d.states.saveOwners()
	d.readState(s, run)
}
