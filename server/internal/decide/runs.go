package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
)

func (d *decision) stamp(spec runspec.Spec) runspec.Spec {
	spec.Version, spec.ID, spec.Group, spec.Redact = runspec.Version, d.newID(), d.Pull.String(), d.pull.Policy.Redact
	return spec
}

func (d *decision) addRun(spec runspec.Spec, by string) string {
	spec = d.stamp(spec)
	d.tx.PutRun(store.Run{Spec: spec, Pull: d.Pull, By: by, Created: d.Now})
	d.effects.Runs = append(d.effects.Runs, spec.ID)
	return spec.ID
}

func (d *decision) changeRun(id string, change func(*store.Run)) {
	if run, found := d.tx.Run(id); found {
		change(&run)
		d.tx.PutRun(run)
		d.effects.Runs = append(d.effects.Runs, id)
	}
}

func (d *decision) stopRun(id string) { d.changeRun(id, func(run *store.Run) { run.Stop = true }) }

func (d *decision) dropRun(id string) { d.changeRun(id, func(run *store.Run) { run.Dropped = true }) }

// runEnded takes in a result. One that no stack waits for any more is dropped.
func (d *decision) runEnded(id string) {
	run, found := d.tx.Run(id)
	if !found || run.Result == nil {
		return
	}
	if run.Spec.Op == runspec.RunHooks {
		d.hooksEnded(run)
		return
	}
	at := slices.IndexFunc(d.pull.Stacks, func(s *store.Stack) bool { return s.Run == id || s.Recovering && s.Recovery == id })
	if at < 0 {
		d.dropRun(id)
		return
	}
	s := d.pull.Stacks[at]
	defer d.catalogRun(s, run)
	if run.Spec.Op == runspec.Recover {
		d.recoveryEnded(s, run)
		return
	}
	switch s.Phase {
	case store.Planning:
		d.planEnded(s, run)
	case store.Applying:
		if run.Spec.Op == runspec.Apply {
			d.applyEnded(s, run)
		} else {
			d.editEnded(s, run)
		}
	case store.ApplyQueued:
		d.refuse(s, "the apply could not start; comment `apply` to try again")
	default:
	}
	if s.Plan == nil || s.Plan.Run != id && s.Phase != store.Interrupted {
		d.dropRun(id)
	}
}
