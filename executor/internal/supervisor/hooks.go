package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// runHooks carries out a RunHooks.
func (r *run) runHooks(ctx context.Context) error {
	if r.Spec.HookPhase == runspec.Apply {
		if r.dir.Started() {
			return failure.New("the hooks were cut off, and those of an apply are not repeated; check what they did before you apply again")
		}
		if err := r.dir.MarkStarted(); err != nil {
			return failure.Wrap(err, "cannot record the start of the hooks")
		}
	}
	r.clock.enter("checkout")
	root := r.dir.Checkout()
	if err := disk.MakeDir(r.dir.Work()); err != nil {
		return failure.Wrap(err, "cannot make a working directory")
	}
	if err := checkout.Create(ctx, r.GitDir, r.Spec.Source.Commit, root); err != nil {
		return err
	}
	var globs []string
	for _, hook := range r.Spec.Hooks {
		globs = slices.Concat(globs, hook.Generates)
	}
	before, err := fingerprints(ctx, root, globs)
	if err != nil {
		return err
	}
	r.clock.enter("environment")
	if err := r.exportEnvironment(ctx); err != nil {
		return err
	}
	r.clock.enter("hooks")
	for _, hook := range r.Spec.Hooks {
		if err := r.runHook(ctx, root, hook); err != nil {
			return err
		}
	}
	if len(globs) == 0 {
		return nil
	}
	return r.keepGenerated(ctx, root, globs, before)
}

func (r *run) runHook(ctx context.Context, root string, hook stack.Hook) error {
	name := fmt.Sprintf("the hook %q", hook.Name)
	r.log.Printf("running %s", name)
	_, err := r.runScript(ctx, root, hook.Script, nil, scriptOptions{name: name})
	if err == nil || !hook.MayFail || ctx.Err() != nil {
		return err
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	r.warn("%s.", "T"+strings.TrimPrefix(line, "t"))
	return nil
}
