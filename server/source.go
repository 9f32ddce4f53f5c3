package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// authorsProblem reports whether an error lies in the commits, so that trying
// again is of no use.
func authorsProblem(err error) bool {
	_, conflict := errors.AsType[*git.ConflictError](err)
	_, badConfig := errors.AsType[*config.Error](err)
	_, hook := errors.AsType[*hookError](err)
	return conflict || badConfig || hook || errors.Is(err, git.ErrUnrelated)
}

// readSource fetches a pull request's commits and works out its stacks.
func (w *pullWorker) readSource(ctx context.Context, o occasion) (store.Source, *impact.Report, error) {
	stored, pull := o.stored, o.facts.Pull
	source := store.Source{Head: pull.Head, Branch: pull.BaseBranch, Merged: pull.State == vcs.Merged}
	info, err := w.forge.Repo(ctx, w.id.Repo)
	if err != nil {
		return source, nil, err
	}
	mirror, err := w.mirrors.open(ctx, w.id.Repo.String())
	if err != nil {
		return source, nil, err
	}
	change := impact.Change{Repo: w.id.Repo.String(), DefaultBranch: info.DefaultBranch, Public: info.Public}
	old, tipWhileOpen := stored.Source, ""
	old.Before, old.Commit = cmp.Or(old.RawBefore, old.Before), cmp.Or(old.RawCommit, old.Commit)
	if has, _ := mirror.Has(ctx, old.Commit); !has { // A backup has no mirrors.
		old.Commit = ""
	} else if old.RawCommit == "" {
		contents, err := mirror.Contents(ctx, old.Commit)
		if err != nil {
			return source, nil, err
		}
		old.Commit = cmp.Or(contents.Source, old.Commit)
	}
	if !old.Merged {
		tipWhileOpen = old.Tip
	}
	if source.Tip, change.Trusted, err = w.fetch(ctx, mirror, pull, info.DefaultBranch, tipWhileOpen); err != nil {
		return source, nil, err
	}

	switch {
	case source.Merged:
		source.Commit, change.Changed = source.Tip, pull.Head
		source.Before, err = forkPoint(ctx, mirror, pull, source.Tip, old)
	case old.Head == source.Head && old.Tip == source.Tip && old.Commit != "" && !stored.Finished:
		source.Before, source.Commit, change.Changed = source.Tip, old.Commit, old.Commit
	default:
		source.Commit, err = mirror.Merge(ctx, source.Tip, pull.Head)
		source.Before, change.Changed = source.Tip, source.Commit
	}
	if err == nil && (source.Commit != old.Commit || stored.Finished) {
		err = mirror.Keep(ctx, strconv.Itoa(w.id.Number), source.Commit)
	}
	if err != nil {
		return source, nil, err
	}
	change.Base, change.Result = source.Before, source.Commit
	retryBefore := time.Now().Add(-fetchAgainAfter)
	if o.order != nil || pull.Head != stored.Head || pull.State != stored.State {
		retryBefore = o.at
	}
	if err := w.complete(ctx, w.id.Repo, mirror, retryBefore, &change.Changed, &change.Result, &change.Base, &change.Trusted); err != nil {
		return source, nil, err
	}
	unprepared := change.Result
	warnings, err := w.prepareChange(ctx, mirror, &change, o)
	if _, failed := errors.AsType[*hookError](err); failed {
		// What is missing may well be why they failed.
		if contents, _ := mirror.Contents(ctx, unprepared); len(contents.Missing) > 0 {
			err = fmt.Errorf("%w\n%s", err, contents.Missing[0].Problem)
		}
	}
	if change.Result != unprepared {
		// This also tells that hooks have run. Without them, the commit's Contents name the raw one.
		source.RawCommit = source.Commit
	}
	if err == nil {
		err = w.useDerived(ctx, mirror, &source, change, stored, old.Commit != "" && !stored.Finished)
	}
	if err != nil {
		return source, nil, err
	}
	report, err := w.analyzer.Analyze(ctx, mirror, change)
	if err == nil && len(warnings) > 0 {
		// The analyzer's own is shared.
		report = new(*report)
		report.Warnings = slices.Concat(report.Warnings, warnings)
	}
	if err == nil && w.inbox.refusals < patience && seemsToBeMerging(stored, source, report) {
		return source, nil, errors.New("the base has this pull request's changes, but the forge does not call it merged yet")
	}
	return source, report, err
}

// useDerived has source name the commits that have submodules, LFS objects or
// generated files added, and keeps them. storedIsKept says that the mirror does so for the stored ones.
func (w *pullWorker) useDerived(ctx context.Context, mirror *git.Repo, source *store.Source, change impact.Change, stored *store.Pull, storedIsKept bool) error {
	if change.Base == source.Before && change.Result == source.Commit {
		return nil
	}
	if change.Base != source.Before {
		source.RawBefore, source.Before = source.Before, change.Base
	}
	source.Commit = change.Result
	if source.Before == stored.Source.Before && source.Commit == stored.Source.Commit && storedIsKept {
		return nil
	}
	var errs []error
	for _, commit := range slices.Compact([]string{change.Base, change.Changed, change.Result}) {
		errs = append(errs, mirror.Keep(ctx, strconv.Itoa(w.id.Number), commit))
	}
	return errors.Join(errs...)
}

// seemsToBeMerging catches the moment in which git has a merge and the API does
// not. Believing it would drop the reviewed plans that the merge is to apply.
func seemsToBeMerging(stored *store.Pull, source store.Source, report *impact.Report) bool {
	return !source.Merged && source.Head == stored.Source.Head && source.Branch == stored.Source.Branch &&
		slices.ContainsFunc(stored.Stacks, func(s *store.Stack) bool { return len(s.Because) > 0 }) &&
		!slices.ContainsFunc(report.Stacks, func(s impact.Stack) bool { return len(s.Because) > 0 })
}

// fetch gives the tips of the base branch and of the default branch.
func (w *pullWorker) fetch(ctx context.Context, mirror *git.Repo, pull vcs.Pull, defaultBranch, oldTip string) (base, trusted string, err error) {
	remote, err := w.forge.Remote(ctx, w.id.Repo)
	if err != nil {
		return "", "", err
	}
	tips, err := mirror.Fetch(ctx, remote, "refs/heads/"+pull.BaseBranch, "refs/heads/"+defaultBranch, w.forge.PullRef(w.id.Number))
	if err != nil {
		return "", "", err
	}
	// Either of the API and git may be the one that lags.
	if tips[2] != pull.Head {
		if has, err := mirror.Has(ctx, pull.Head); err != nil || !has || w.inbox.refusals < patience {
			return "", "", errors.Join(err, fmt.Errorf("the forge names %.7s as the head, but git gives %.7s", pull.Head, tips[2]))
		}
	}
	if pull.State == vcs.Merged && pull.MergeCommit != "" {
		// GitLab names the head for a fast-forward that it has rebased, and so never lands.
		rebased := pull.MergeCommit == pull.Head && tips[0] != oldTip && w.inbox.refusals >= patience
		if landed, _ := mirror.IsAncestor(ctx, pull.MergeCommit, tips[0]); !landed && !rebased {
			return "", "", fmt.Errorf("git does not show the merge on %s yet", pull.BaseBranch)
		}
	}
	return tips[0], tips[1], nil
}

// forkPoint finds the commit from which a merged pull request's own changes
// start. That takes a commit of the base that does not hold the head yet.
func forkPoint(ctx context.Context, mirror *git.Repo, pull vcs.Pull, tip string, old store.Source) (string, error) {
	if old.Merged && old.Head == pull.Head {
		return old.Before, nil
	}
	candidates := []string{tip}
	if pull.MergeCommit != "" && pull.MergeCommit != pull.Head {
		if parents, err := mirror.Parents(ctx, pull.MergeCommit); err == nil && len(parents) > 1 {
			candidates = append(candidates, parents[0])
		}
	}
	for _, candidate := range append(candidates, pull.BaseCommit, old.Tip) {
		if has, err := mirror.Has(ctx, candidate); candidate == "" || err != nil || !has {
			continue
		}
		point, err := mirror.MergeBase(ctx, candidate, pull.Head)
		if err != nil || point != pull.Head {
			return point, err
		}
	}
	if old.Head == pull.Head {
		// It was seen before the merge, and had no commit of its own.
		return pull.Head, nil
	}
	return "", errors.New("git no longer tells which changes this pull request merged; plan its stacks from another one with plan -p NAME")
}
