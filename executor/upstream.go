package executor

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/localstate"
)

// copyUpstreamStates puts the kept states of spec's upstream stacks where their
// backends would have them. The file own, if any, is the stack's own state.
func (r *run) copyUpstreamStates(ctx context.Context, spec Spec, own string) error {
	for _, def := range spec.Upstream {
		text, err := r.readKept(ctx, spec.Source.Repo, def)
		if err != nil {
			return err
		}
		if text == nil {
			continue
		}
		// The state's place may be behind a link.
		if err := r.fillCheckout(ctx); err != nil {
			return err
		}
		source, err := checkout.Open(r.planDir.Checkout(), def.Dir)
		if err != nil {
			r.log.Printf("the kept state of %s is not shown to this run: %v", def.Name, err)
			continue
		}
		declared, literal := backend.Declared(source.Dir(), def)
		if !declared.Local() {
			continue
		}
		path, err := source.Resolve(localstate.File(declared, def.Workspace))
		switch {
		case !literal:
			r.warn("The local backend of %s has a computed path, so this stack cannot read its state.", def.Name)
		case errors.Is(err, checkout.ErrOutside):
			r.warn("The local state of %s is outside the repository, so this stack cannot read it.", def.Name)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return failure.Wrap(err, "cannot find the place of the local state of %s", def.Name)
		case path != own:
			if err := disk.PutFile(path, text); err != nil {
				return failure.Wrap(err, "cannot copy the local state of %s", def.Name)
			}
		}
	}
	return nil
}
