package supervisor

import (
	"bytes"
	"os"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/progress"
	"github.com/sluice/sluice/internal/plandiff"
)

// writeChanges cannot fail the plan, whose text is in the log anyway.
func (r *run) writeChanges(planned engine.Planned) {
	// Of read-only plans only a check for drift has a page. The values of others must not outlast them.
	if r.Spec.ReadOnly && !r.Spec.Background {
		return
	}
	defer func() {
		// What panicked may hold a value.
		if recover() != nil {
			r.log.Printf("cannot store the plan for its page, because of a bug in Sluice")
		}
	}()
	var content bytes.Buffer
	err := plandiff.Write(&content, planned.JSON, plandiff.Options{Changes: planned.Changes, RefreshOnly: r.Spec.Flags.RefreshOnly, Mask: r.log.Clean})
	if err == nil {
		err = disk.WriteFile(r.dir.Changes(), content.Bytes())
	}
	if err != nil {
		r.log.Printf("cannot store the plan for its page: %v", err)
	}
}

// beginProgress cannot fail the apply either.
func (r *run) beginProgress(plan *journal.Plan) (note func(engine.Event), end func()) {
	file, err := os.OpenFile(r.dir.Progress(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		r.log.Printf("cannot store the apply's progress for its page: %v", err)
		return func(engine.Event) {}, func() {}
	}
	var steps []progress.Step
	if plan != nil {
		for _, planned := range plan.Changes {
			for _, action := range planned.Change.Actions {
				if action == tfjson.ActionCreate || action == tfjson.ActionUpdate || action == tfjson.ActionDelete {
					steps = append(steps, progress.Step{Address: planned.Address, Action: string(action)})
				}
			}
		}
	}
	return progress.Begin(file, steps, r.log.Masker().Mask), func() { _ = file.Close() }
}
