package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

const (
	// prepareRun stands where another run has its stack's name.
	prepareRun = "prepare"
	// defaultBranchOwner keeps the default branch's derived commit from garbage collection.
	defaultBranchOwner = "default branch"
)

// preparation asks for a commit with what its prepare hooks generate.
type preparation struct {
	// pull has no number where no pull request asks.
	pull   vcs.PullID
	mirror *git.Repo
	commit string
	hooks  []stack.Hook
	vars   []stack.Setting
	redact []string
	pool   string
	// after, if set, asks for a run of the pull request's own that began after that time.
	after time.Time
	// retryBefore has a failure from before that time tried again.
	retryBefore time.Time
	// permit, if set, is asked before the hooks are run.
	permit func() error
	// trusted marks the default branch's tip.
	trusted bool
}

// preparingError means that the hooks have yet to end.
type preparingError struct{ ended context.Context } //nolint:containedctx // It is only a signal.

func (*preparingError) Error() string { return "prepare hooks are running" }

// hookError lies in the commits or in who sent them, so waiting does not mend it.
type hookError struct{ text string }

func (e *hookError) Error() string { return e.text }

func prepares(spec runspec.Spec) bool {
	return spec.Op == runspec.RunHooks && spec.Stack.Name == prepareRun
}

func repoVars(repo vcs.Repo) []stack.Setting {
	return []stack.Setting{{Name: "BASE_REPO_OWNER", Value: path.Dir(repo.Path)}, {Name: "BASE_REPO_NAME", Value: path.Base(repo.Path)}}
}

// prepared gives the default branch's tip with what its prepare hooks generate,
// or the tip itself if it has none. It waits for the hooks, so the caller must
// hold none of the readers. Each call tries an earlier failure once more.
func (s *Server) prepared(ctx context.Context, repo vcs.Repo, mirror *git.Repo, tip string) (string, error) {
	hooks, err := s.analyzer.PrepareHooks(ctx, mirror, repo.String(), tip, tip)
	if err != nil {
		return "", err
	}
	p := preparation{pull: vcs.PullID{Repo: repo}, mirror: mirror, commit: tip, hooks: hooks, vars: repoVars(repo), retryBefore: time.Now(), trusted: true}
	if p.pool, err = s.analyzer.HookPool(ctx, mirror, repo.String(), tip); err != nil {
		return "", err
	}
	for {
		note, err := s.prepare(ctx, p)
		waiting, ok := errors.AsType[*preparingError](err)
		if !ok {
			return note.Commit, err
		}
		select {
		case <-waiting.ended.Done():
		case <-s.underway.closed.Done():
			return "", errDraining
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// prepare never waits for hooks: it sets them off and gives a *preparingError.
func (s *Server) prepare(ctx context.Context, p preparation) (store.Prepared, error) {
	if len(p.hooks) == 0 {
		return store.Prepared{Commit: p.commit}, nil
	}
	key, err := p.key()
	if err != nil {
		return store.Prepared{}, err
	}
	defer s.preparations.lock(key)()
	note, err := s.readNote(ctx, key)
	if err != nil {
		return note, err
	}
	if note.Commit != "" {
		if has, err := p.mirror.Has(ctx, note.Commit); has || err != nil {
			return note, err
		}
	}
	run, ended, err := s.lookAtPreparation(ctx, note.Run)
	switch {
	case err != nil:
		return note, err
	case ended != nil:
		return note, &preparingError{ended}
	case run.Result == nil, run.Result.Outcome == runspec.Cancelled && !run.Stop:
		// It never ran, has been pruned, or was cut off by the server's stop.
	case run.Result.Outcome == runspec.Succeeded:
		if note, err = s.derive(ctx, p, key, run); !errors.Is(err, fs.ErrNotExist) {
			return note, err
		}
	case !run.Ended.Before(p.retryBefore):
		line, _, _ := strings.Cut(run.Result.Error, "\n")
		return note, &hookError{fmt.Sprintf("preparing %s: %s\nlog: %s/runs/%s", p.subject(), line, s.config.PublicURL, run.Spec.ID)}
	}
	return note, s.startPreparation(ctx, p, key)
}

func (p preparation) subject() string {
	switch {
	case p.trusted:
		return fmt.Sprintf("the default branch at %.7s", p.commit)
	case p.permit == nil:
		return fmt.Sprintf("the base at %.7s", p.commit)
	}
	return "this pull request"
}

// lookAtPreparation gives a run's record and, while it has no result, a context that ends with it.
func (s *Server) lookAtPreparation(ctx context.Context, id string) (store.Run, context.Context, error) {
	if id == "" {
		return store.Run{}, nil, nil
	}
	// Asked for first, so that an end just after the reading is not missed.
	ended := s.preparations.await(id, s.host)
	run, err := readRun(ctx, s.store, id)
	if err == nil && run.Spec.ID != "" && run.Result == nil {
		return run, ended, nil
	}
	s.preparations.wake(id)
	return run, nil, err
}

func (s *Server) startPreparation(ctx context.Context, p preparation, key string) error {
	if p.permit != nil {
		if err := p.permit(); err != nil {
			return err
		}
	}
	now := time.Now()
	spec := runspec.Spec{
		Version: runspec.Version, ID: now.UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:16]),
		Op: runspec.RunHooks, Group: p.pull.String(), Source: runspec.Source{Repo: p.pull.Repo.String(), Commit: p.commit},
		Stack: stack.Definition{Name: prepareRun}, Hooks: p.hooks, HookPhase: runspec.Plan, StepVars: p.vars, Redact: p.redact, Pool: p.pool,
	}
	ended := s.preparations.await(spec.ID, s.host)
	err := s.store.Update(ctx, func(tx store.Tx) {
		tx.PutPrepared(key, store.Prepared{Run: spec.ID, Used: now})
		// Its working directory is of no use afterwards, so it is Dropped from the start.
		tx.PutRun(store.Run{Spec: spec, Pull: p.pull, Created: now, Dropped: true})
	})
	if err != nil {
		s.preparations.wake(spec.ID)
		return err
	}
	s.runs.kick(spec.ID)
	return &preparingError{ended}
}

// derive commits what a run has generated. The error is fs.ErrNotExist if that is gone.
func (s *Server) derive(ctx context.Context, p preparation, key string, run store.Run) (store.Prepared, error) {
	note := store.Prepared{Run: run.Spec.ID, Warnings: run.Result.Warnings}
	files, err := s.host.Generated(ctx, note.Run)
	if err != nil {
		return note, err
	}
	edits := make([]git.FileChange, len(files))
	for i, file := range files {
		edits[i] = git.FileChange(file)
	}
	if note.Commit, err = p.mirror.Derive(ctx, p.commit, edits); err == nil && p.trusted && p.after.IsZero() {
		err = errors.Join(p.mirror.Forget(ctx, defaultBranchOwner), p.mirror.Keep(ctx, defaultBranchOwner, note.Commit))
	}
	if err == nil {
		err = s.writeNote(ctx, key, note)
	}
	if err != nil && !unavailable(err) {
		// Not wrapped: a missing file here is no reason to run the hooks again.
		return note, errors.New("committing the generated files: " + err.Error())
	}
	if err != nil {
		return note, err
	}
	return note, s.host.DropGenerated(ctx, note.Run)
}
