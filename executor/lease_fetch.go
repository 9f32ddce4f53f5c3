package executor

import (
	"bytes"
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/executor/internal/bundle"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
)

// fetch brings what an apply or a recovery takes over from earlier runs. The spec has been validated.
func (l *leasedRun) fetch(ctx context.Context, j *job) error {
	if !l.spec.Op.UsesPlan() {
		return nil
	}
	plan := l.dir.Beside(l.spec.PlanID)
	var err error
	if l.spec.Op == runspec.Apply {
		err = l.cargo.takePlan(ctx, plan)
	} else {
		j.WorkerLost, err = l.cargo.fetchApply(ctx, plan, l.dir.Beside(l.spec.ApplyID))
	}
	if err == nil {
		err = download(ctx, l.lease, plan.Named().Bundle(), plan.Bundle())
	}
	switch {
	case errors.Is(err, errSpent), errors.Is(err, errNoTrace):
		return err
	case err != nil:
		return failure.Wrap(l.noting(err), "cannot get the plan's files from the database, so nothing was changed; %s again", commandFor(l.spec.Op))
	}

	archive, note, err := bundle.Open[bundleNote](plan.Bundle())
	if err != nil {
		return nil // The supervisor says so, if it needs the bundle.
	}
	defer archive.Close()
	j.GitDir, err = l.executor.config.GitDir(ctx, runspec.Source{Repo: l.spec.Source.Repo, Commit: note.Commit})
	switch {
	case err == nil:
	case l.spec.Op == runspec.Recover:
		j.NoSource = err.Error()
	default:
		return failure.Wrap(err, "cannot get the commit to run")
	}
	return nil
}

// takePlan guards the plan's bundle against Discard. Of two applies that do so at
// once, at least one sees the other's guard, which goes only after the plan is spent.
func (c *cargo) takePlan(ctx context.Context, plan rundir.Dir) error {
	named := plan.Named()
	if err := c.blobs.Put(ctx, named.Guard(c.spec.ID), bytes.NewReader(nil)); err != nil {
		return err
	}
	names, err := c.blobs.List(ctx, named.Path())
	if slices.ContainsFunc(names, func(name string) bool {
		applyID, guards := named.Guarded(name)
		return name == named.SpentMark() || guards && applyID != c.spec.ID
	}) {
		return errSpent
	}
	return err
}

var errNoTrace = errors.New("the database has no trace of the apply; " + byHand)

// fetchApply brings all that an interrupted apply and its earlier recoveries have left.
func (c *cargo) fetchApply(ctx context.Context, plan, apply rundir.Dir) (workerLost bool, err error) {
	names, listErr := c.blobs.List(ctx, apply.Named().Path())
	guarded, err := hasBlob(ctx, c.blobs, plan.Named().Guard(apply.ID()))
	switch err = errors.Join(listErr, err); {
	case err != nil:
		return false, err
	case len(names) == 0 && !guarded && !c.spec.AsIs:
		return false, errNoTrace
	}
	for dir, files := range map[rundir.Dir][]func(rundir.Dir) string{
		apply: {rundir.Dir.Journal, rundir.Dir.Recovery},
		plan:  {rundir.Dir.SavedErroredState, rundir.Dir.ScriptedApply},
	} {
		for _, file := range files {
			if err := c.fetchFile(ctx, file(dir.Named()), file(dir)); err != nil {
				return false, err
			}
		}
	}
	backups, err := c.blobs.List(ctx, path.Join(backupsDir, apply.ID()))
	for _, name := range backups {
		if err == nil && filepath.IsLocal(name) {
			err = c.fetchFile(ctx, name, c.keptPath(name))
		}
	}
	return len(names) > 0 && !slices.Contains(names, apply.Named().Result()), err
}

// fetchState gives the run its own copy of a kept state, once, and the places of that stack's workspaces.
func (c *cargo) fetchState(ctx context.Context, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.states, name) {
		return nil
	}
	home := path.Dir(path.Dir(name))
	names, err := c.blobs.List(ctx, home)
	if err != nil {
		return err
	}
	for _, other := range names {
		if place := path.Dir(other); path.Dir(place) == home && filepath.IsLocal(place) {
			if err := disk.MakeDir(c.keptPath(place)); err != nil {
				return err
			}
			c.places[place] = true
		}
	}
	for _, file := range []string{name, name + localstate.PreviousSuffix} {
		if err := c.fetchFile(ctx, file, c.keptPath(file)); err != nil {
			return err
		}
	}
	c.states = append(c.states, name)
	return nil
}

// fetchFile notes what it has fetched, so that only a change goes back.
func (c *cargo) fetchFile(ctx context.Context, name, path string) error {
	if err := download(ctx, c.blobs, name, path); err != nil {
		return err
	}
	fetched, err := c.read(name, path, true)
	if fetched != nil {
		c.shipped[name] = fetched.revision
	}
	return err
}
