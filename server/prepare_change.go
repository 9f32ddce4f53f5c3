package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

// occasion is what a pull request's commits are read for.
type occasion struct {
	stored *store.Pull
	facts  *decide.Facts
	// at is when the oldest of the events came.
	at time.Time
	// order may be nil, and does not say yet whether its author can write.
	order *decide.Order
}

// prepareChange puts the derived commits in the place of the change's own, and
// gives the warnings of the hooks that ran on what is planned.
func (w *pullWorker) prepareChange(ctx context.Context, mirror *git.Repo, change *impact.Change, o occasion) ([]string, error) {
	raw, pull := *change, o.facts.Pull
	commits := []*string{&change.Changed, &change.Trusted, &change.Base, &change.Result}
	if pull.State == vcs.Merged {
		// Commits from before there were hooks lack what those run, as when this pull request brought them.
		if then, err := w.analyzer.PrepareHooks(ctx, mirror, raw.Repo, raw.Base, raw.Base); err != nil || len(then) == 0 {
			commits = []*string{&change.Trusted, &change.Result}
		}
	}
	asker := w.planner(ctx, o)
	var warnings []string
	var waiting error
	for _, commit := range commits {
		p := preparation{
			pull: w.id, mirror: mirror, commit: *commit, trusted: *commit == raw.Trusted,
			vars: repoVars(w.id.Repo), redact: o.stored.Policy.Redact,
		}
		var err error
		// Hooks that a pull request defines run on its own commit alone, and so cannot write its guards.
		if p.hooks, err = w.analyzer.PrepareHooks(ctx, mirror, raw.Repo, raw.Trusted, p.commit); err != nil {
			return nil, err
		} else if len(p.hooks) == 0 {
			continue
		}
		if p.pool, err = w.analyzer.HookPool(ctx, mirror, raw.Repo, raw.Trusted); err != nil {
			return nil, err
		}
		planner, err := asker()
		if err != nil {
			return nil, err
		}
		if planner != "" || pull.Head != o.stored.Head || pull.State != o.stored.State {
			p.retryBefore = o.at
		}
		if commit == &change.Changed || commit == &change.Result {
			// The base's files stay as they were, so that what is generated anew counts as a change.
			p.after = o.stored.PrepareAfter
		}
		if p.commit == raw.Changed && !p.trusted {
			p.vars, p.permit = decide.StepVars(w.id, pull, planner), func() error { return o.permit(planner) }
		}
		note, err := w.prepare(ctx, p)
		if _, running := errors.AsType[*preparingError](err); running {
			// The other commits' hooks can run meanwhile.
			waiting = cmp.Or(waiting, err)
		} else if err != nil {
			return nil, err
		}
		if *commit = note.Commit; commit == &change.Result {
			warnings, o.facts.Prepared = note.Warnings, true
		}
	}
	return warnings, waiting
}

// planner gives a function that names the writer whose plan comment this is, if it is one.
func (w *pullWorker) planner(ctx context.Context, o occasion) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		if o.order == nil || o.order.Command.Verb != command.Plan {
			return "", nil
		}
		if writes, err := w.forge.CanWrite(ctx, w.id.Repo, o.order.By.User); err != nil || !writes {
			return "", err
		}
		return o.order.By.User, nil
	})
}

// permit refuses to run hooks on code that no writer has answered for.
func (o occasion) permit(planner string) error {
	pull, stored := o.facts.Pull, o.stored
	switch {
	case pull.State == vcs.Merged, !pull.Fork && o.facts.AuthorWrites:
	case planner != "" && stored.Head == pull.Head && !stored.HeadSeen.After(o.order.Made.Local):
		// The head was known before the comment, so it is the one that the writer saw.
	case stored.Source.Head == pull.Head && stored.Source.RawCommit != "":
		// Hooks have run at this head, and only the base has moved.
	case slices.ContainsFunc(stored.Stacks, func(s *store.Stack) bool { return s.AskedAt == pull.Head }):
	default:
		return &hookError{fmt.Sprintf("prepare hooks would run the code of a fork, or of an author without write access\n"+
			"someone with write access has to review %.7s and comment plan", pull.Head)}
	}
	return nil
}
