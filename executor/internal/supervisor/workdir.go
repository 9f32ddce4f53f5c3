package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/terragrunt"
)

// The engine wraps its diagnostics between any two words.
var refusedWrite = regexp.MustCompile(`(?i)permission\s+denied|not\s+permitted|EACCES`)

func (r *run) checkOut(ctx context.Context) (checkout.Stack, error) {
	def := r.Spec.Stack
	if err := errors.Join(disk.MakeDir(r.dir.Work()), r.dir.NoteHistory(r.GitDir)); err != nil {
		return checkout.Stack{}, failure.Wrap(err, "cannot make a working directory")
	}
	linked, err := r.linkCheckout(ctx)
	if err == nil && !linked {
		err = checkout.Create(ctx, r.GitDir, r.Spec.Source.Commit, r.dir.Checkout())
	}
	if err != nil {
		return checkout.Stack{}, err
	}
	source, err := checkout.Open(r.dir.Checkout(), def.Dir)
	if err != nil {
		return source, err
	}
	// A workflow's steps may yet write the stack's files.
	if def.Workflow != nil {
		def.VarFiles, def.BackendConfigFiles = nil, nil
	}
	if err := source.CheckFiles("var file", slices.Concat(def.VarFiles, r.Spec.Flags.VarFiles)); err != nil {
		return source, err
	}
	if err := source.CheckFiles("backend config file", def.BackendConfigFiles); err != nil {
		return source, err
	}
	return source, removeEngineFiles(source)
}

// removeEngineFiles removes committed files that would be trusted to be this run's work.
func removeEngineFiles(dir checkout.Stack) error {
	for _, name := range []string{".terraform", terragrunt.CacheDir, rundir.ErroredState} {
		if err := os.RemoveAll(filepath.Join(dir.Dir(), name)); err != nil {
			return failure.Wrap(err, "cannot clean the working directory")
		}
	}
	return nil
}

func treeIn(entry string) checkout.Tree { return checkout.Tree(filepath.Join(entry, "repo")) }

// sharedTree returns the commit's read-only checkout, and its entry's name.
func (r *run) sharedTree(ctx context.Context) (string, checkout.Tree, error) {
	// A tree is neither flushed nor checked, so none is trusted after a power cut.
	boot, err := checkout.BootID()
	if err != nil {
		boot = r.Spec.ID
	}
	name := fmt.Sprintf("trees/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.GitDir, r.Spec.Source.Commit, boot)))
	entry, err := r.cache().GetUnchecked(ctx, name, func(dir string) error {
		return treeIn(dir).Create(ctx, r.GitDir, r.Spec.Source.Commit)
	})
	return name, treeIn(entry), err
}

// linkCheckout makes the checkout from the commit's shared tree, if that is safe.
func (r *run) linkCheckout(ctx context.Context) (linked bool, err error) {
	def := r.Spec.Stack
	// A read-only plan, unless it checks for drift, is of somebody's work tree, secrets and all, which must not outlast it.
	if r.Spec.ReadOnly && !r.Spec.Background || def.Terragrunt || def.Workflow != nil || filepath.Clean(def.Dir) == "." {
		return false, nil
	}
	_, bootErr := checkout.BootID()
	if reason := errors.Join(bootErr, r.checkSettings(), r.checkModesEnforceable()); reason != nil {
		r.logFullCopy(reason)
		return false, nil
	}
	name, tree, err := r.sharedTree(ctx)
	if err != nil {
		return false, err
	}
	reach, reason := tree.Survey(def.Dir, slices.Concat(def.VarFiles, r.Spec.Flags.VarFiles, def.BackendConfigFiles))
	if info, err := os.Stat(string(tree)); err != nil || info.Mode()&0o222 != 0 {
		reason = errors.New("the shared tree is not read-only")
	}
	if reason != nil {
		r.logFullCopy(reason)
		return false, nil
	}
	if err := errors.Join(os.Symlink(name, r.planDir.TreeNote()), tree.Link(r.dir.Checkout(), reach)); err != nil {
		return false, failure.Wrap(cache.Explain(err), "cannot make a working directory")
	}
	r.reach = reach
	return true, nil
}

// pruneCheckout follows a plan that stays on this machine.
func (r *run) pruneCheckout() {
	name, err := os.Readlink(r.planDir.TreeNote())
	if err != nil || r.Leased || r.result.Plan == nil {
		return
	}
	if err := treeIn(r.cache().Path(name)).Prune(r.dir.Checkout(), r.reach); err != nil {
		r.log.Printf("cannot remove the checkout's spare links: %v", err)
	}
}

func (r *run) logFullCopy(reason error) {
	r.log.Printf("using a full copy of the repository: %v", reason)
}

func (r *run) checkModesEnforceable() error {
	if r.Bounds != nil {
		return nil // Landlock stops root too.
	}
	undo, err := checkout.EnforceModes()
	if err != nil {
		return err
	}
	return undo()
}

// checkSettings looks for paths that come from outside the repository's files.
func (r *run) checkSettings() error {
	for _, setting := range slices.Concat(r.Spec.Stack.Vars, r.Spec.Flags.Vars, r.Spec.Stack.BackendConfig) {
		if checkout.Climbs(setting.Value) {
			return fmt.Errorf("the setting %s may reach any file", setting.Name)
		}
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TF_") && checkout.Climbs(value) {
			return fmt.Errorf("the variable %s may reach any file", name)
		}
	}
	return nil
}

// fillCheckout turns a linked checkout into a full copy, and keeps what was written in it.
func (r *run) fillCheckout(ctx context.Context) error {
	name, err := os.Readlink(r.planDir.TreeNote())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if whole, useErr := r.cache().Use(ctx, name); !whole {
		return failure.Wrap(errors.Join(err, useErr), "the commit's shared files are damaged or gone; plan again")
	}
	if err := treeIn(r.cache().Path(name)).Fill(ctx, r.planDir.Checkout()); err != nil {
		return failure.Wrap(cache.Explain(err), "cannot copy the repository")
	}
	return os.Remove(r.planDir.TreeNote())
}

// planInCheckout lets the stack's code run beside links only while it cannot write through them.
func (r *run) planInCheckout(ctx context.Context, cli *engine.CLI, dir checkout.Stack, state initialized, options engine.PlanOptions) (engine.Planned, error) {
	if !disk.Exists(r.planDir.TreeNote()) {
		return r.planTrimmed(ctx, cli, state, options)
	}
	// Modules have been fetched, and environment sets exported, since the survey.
	reason := errors.Join(dir.SurveyFetched(), r.checkSettings())
	if reason == nil {
		planned, err := r.planReadOnly(ctx, cli, state, options)
		if err == nil || ctx.Err() != nil || !refusedWrite.MatchString(err.Error()) {
			return planned, err
		}
		reason = errors.New("the plan above may have tried to write a shared file, and is made again")
	}
	r.logFullCopy(reason)
	if err := errors.Join(os.RemoveAll(options.Out), r.fillCheckout(ctx)); err != nil {
		return engine.Planned{}, err
	}
	return r.planTrimmed(ctx, cli, state, options)
}

func (r *run) planReadOnly(ctx context.Context, cli *engine.CLI, state initialized, options engine.PlanOptions) (engine.Planned, error) {
	if r.contained {
		return r.planTrimmed(ctx, cli, state, options)
	}
	// A provider that is running already would keep its rights.
	r.endProviders()
	undo, err := checkout.EnforceModes()
	if err != nil {
		return engine.Planned{}, failure.Wrap(err, "cannot protect the commit's shared files")
	}
	planned, err := r.planTrimmed(ctx, cli, state, options)
	if undoErr := undo(); undoErr != nil {
		return planned, failure.Wrap(undoErr, "cannot regain the right to write")
	}
	return planned, err
}
