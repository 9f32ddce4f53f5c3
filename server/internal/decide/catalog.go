package decide

import (
	"reflect"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/impact"
	"github.com/sluice/sluice/internal/store"
)

// catalogStacks notes the stacks of a base branch that is applied. What a
// change does to them counts once it is merged.
func (d *decision) catalogStacks(report *impact.Report) {
	if mayLock(d.pull) {
		d.catalogReport(report)
	}
}

func (d *decision) catalogReport(report *impact.Report) {
	repo, merged := d.Pull.Repo, d.Facts.Source.Merged
	known := map[string]store.KnownStack{}
	for _, entry := range d.tx.KnownStacks(repo) {
		known[entry.Name] = entry
	}
	for _, found := range report.Stacks {
		old, wasKnown := known[found.Name]
		if found.Removed && merged {
			continue
		}
		delete(known, found.Name)
		if !merged && (!found.OnBase || wasKnown && len(found.Because) > 0) || wasKnown && found.Error != "" {
			continue
		}
		entry := old
		entry.Repo, entry.Name, entry.Dir, entry.Workspace = repo, found.Name, found.Dir, found.Workspace
		if entry.DependsOn = append([]string(nil), found.DependsOn...); found.Declared != old.Declared {
			entry.Declared, entry.State = found.Declared, found.Declared
		}
		if !reflect.DeepEqual(entry, old) {
			d.tx.PutKnownStack(entry)
		}
	}
	for name, gone := range known {
		// One that is locked has been applied from a pull request that is not merged yet.
		if lock := d.tx.Lock(gone.State); len(lock.Claims) == 0 {
			d.tx.DeleteKnownStack(repo, name)
		}
	}
}

// catalogRun notes a stack's engine and its last apply.
func (d *decision) catalogRun(s *store.Stack, run store.Run) {
	entry, known := d.tx.KnownStack(d.Pull.Repo, s.Name)
	applied := run.Spec.Op == executor.Apply && !run.Started.IsZero()
	if !applied && (!known || entry.Declared != s.Declared || entry.LastApply != nil) {
		return
	}
	if !known {
		entry = store.KnownStack{Repo: d.Pull.Repo, Name: s.Name, Dir: s.Dir, Workspace: s.Workspace, DependsOn: s.DependsOn}
	}
	entry.Declared, entry.State = s.Declared, s.State
	if version := run.Result.EngineVersion; version != "" {
		entry.Engine = string(run.Spec.Stack.Engine) + " " + version
	}
	if applied {
		entry.LastApply = &store.LastApply{Run: run.Spec.ID, Pull: d.Pull, By: run.By, At: run.Ended, Outcome: run.Result.Outcome}
	}
	d.tx.PutKnownStack(entry)
}
