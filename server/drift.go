package server

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/drift"
	"github.com/sluice/sluice/vcs"
)

const (
	// A round waits out this many failures of an outage, which takes a few minutes.
	driftPatience = 10
	// Rounds of many repositories begin at one moment, and must leave room for pull requests.
	maxDriftReaders = 2
)

func (s *Server) watches(repo vcs.Repo) bool {
	return s.drift.schedule != nil && s.forges[repo.Host] != nil && s.drift.repos.check(repo) == nil && s.allowlist.check(repo) == nil
}

// forgetUnwatched drops what is known of the drift of repositories that have left the config.
func (s *Server) forgetUnwatched(ctx context.Context) error {
	for _, repo := range s.drift.named {
		if err := s.allowlist.check(repo); err != nil {
			s.log.Warn("a repository is not checked for drift", "error", err)
		}
	}
	repos, err := s.driftCandidates(ctx)
	for _, repo := range slices.DeleteFunc(repos, s.watches) {
		err = errors.Join(err, s.store.Update(ctx, func(tx store.Tx) { drift.Forget(tx, repo) }))
	}
	return err
}

// assignWatchers gives each repository its watcher, as Sluice comes to know it.
func (s *Server) assignWatchers(ctx context.Context) error {
	repos, err := s.driftCandidates(ctx)
	for _, repo := range repos {
		if s.watches(repo) {
			s.watchers.kick(repo)
		}
	}
	return err
}

func (s *Server) driftCandidates(ctx context.Context) (repos []vcs.Repo, err error) {
	err = s.store.View(ctx, func(tx store.Tx) { repos = tx.Repos() })
	for _, named := range s.drift.named {
		if !slices.ContainsFunc(repos, func(repo vcs.Repo) bool { return strings.EqualFold(repo.String(), named.String()) }) {
			repos = append(repos, named)
		}
	}
	return repos, err
}

// watcher alone begins a repository's rounds and writes its issue.
type watcher struct {
	*Server
	repo         vcs.Repo
	forge        *forge
	round, issue backoff
}

func (s *Server) watchRepo(ctx context.Context, repo vcs.Repo, kicks <-chan struct{}) {
	w := &watcher{Server: s, repo: repo, forge: s.forges[repo.Host]}
	for s.watches(repo) && ctx.Err() == nil && !s.underway.draining() {
		if w.issue.due() {
			w.attempt(ctx, &w.issue, "the drift issue waits", w.publish(ctx))
			if w.issue.refusals > patience {
				// Somebody has to mend a right, or turn issues on.
				w.issue.next = time.Now().Add(time.Hour)
			}
		}
		var next time.Time
		if w.round.due() {
			var err error
			next, err = w.beginIfDue(ctx)
			w.attempt(ctx, &w.round, "the check for drift waits", err)
		}
		if next = earliest(next, earliest(w.round.next, w.issue.next)); next.IsZero() {
			return
		}
		pause(ctx, next, kicks)
	}
}

func (w *watcher) attempt(ctx context.Context, retry *backoff, what string, err error) {
	if err == nil {
		*retry = backoff{}
	} else if retry.fail(err); ctx.Err() == nil {
		w.log.Warn(what, "repo", w.repo.String(), "error", w.describe(err))
	}
}

// publish leaves the issue alone during a round, so that a round edits it once.
func (w *watcher) publish(ctx context.Context) error {
	var watch store.DriftWatch
	var stacks []store.KnownStack
	err := w.store.View(ctx, func(tx store.Tx) {
		if watch = tx.DriftWatch(w.repo); watch.Pending == 0 {
			stacks = tx.KnownStacks(w.repo)
		}
	})
	// Stacks with no result at all, as after a time of not being watched, are not clean.
	if err != nil || watch.Pending > 0 || len(stacks) > 0 && !slices.ContainsFunc(stacks, func(s store.KnownStack) bool { return s.Drift.Status != "" }) {
		return err
	}
	report := drift.NewReport(watch, stacks, w.config.PublicURL, w.maskWith(watch.Redact), w.forge.Traits().CommentLimit)
	issue, err := report.Publish(ctx, w.forge, w.repo, watch.Issue)
	if err != nil {
		// The write may have taken effect, so the next attempt has to look.
		issue = store.DriftIssue{Number: watch.Issue.Number, Open: true}
	}
	if issue == watch.Issue {
		return err
	}
	return errors.Join(err, w.store.Update(context.WithoutCancel(ctx), func(tx store.Tx) {
		watch := tx.DriftWatch(w.repo)
		watch.Issue = issue
		tx.PutDriftWatch(watch)
	}))
}

// beginIfDue gives when to come back, or zero during a round, whose end kicks.
func (w *watcher) beginIfDue(ctx context.Context) (time.Time, error) {
	var watch store.DriftWatch
	tip := drift.Tip{Repo: w.repo, AsOf: time.Now()}
	if err := w.store.View(ctx, func(tx store.Tx) { watch = tx.DriftWatch(w.repo) }); err != nil || watch.Pending > 0 {
		return time.Time{}, err
	}
	if watch.IdleSince.IsZero() {
		watch.IdleSince = tip.AsOf
		return tip.AsOf, w.store.Update(ctx, func(tx store.Tx) { tx.PutDriftWatch(watch) })
	}
	if due := w.drift.schedule.Next(watch.IdleSince.In(time.Local)); due.After(tip.AsOf) {
		return due, nil
	}
	if err := w.readTip(ctx, &tip); err != nil {
		_, hookFailed := errors.AsType[*hookError](err)
		if ctx.Err() != nil || w.underway.draining() || !authorsProblem(err) && !hookFailed && w.round.refusals < patience && w.round.failures < driftPatience {
			return time.Time{}, err
		}
		reason := w.maskWith(watch.Redact)(err.Error())
		w.log.Error("the check for drift failed", "repo", w.repo.String(), "error", reason)
		return time.Now(), w.store.Update(ctx, func(tx store.Tx) { drift.Fail(tx, w.repo, reason, time.Now()) })
	}
	var runs []string
	now := time.Now()
	if err := w.store.Update(ctx, func(tx store.Tx) { runs = drift.Begin(tx, tip, now) }); err != nil {
		return time.Time{}, err
	}
	w.log.Info("checking for drift", "repo", w.repo.String(), "commit", tip.Commit, "plans", len(runs))
	for _, id := range runs {
		w.runs.kick(id)
	}
	return now, nil
}

func (w *watcher) readTip(ctx context.Context, tip *drift.Tip) error {
	if err := w.driftReaders.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.driftReaders.Release(1)
	tip.AsOf = time.Now()
	if err := w.store.View(ctx, func(tx store.Tx) { tip.Held = tx.HeldLocks() }); err != nil {
		return err
	}
	info, err := w.forge.Repo(ctx, w.repo)
	if err != nil {
		return err
	}
	remote, err := w.forge.Remote(ctx, w.repo)
	if err != nil {
		return err
	}
	mirror, err := w.mirrors.open(ctx, w.repo.String())
	if err != nil {
		return err
	}
	tips, err := mirror.Fetch(ctx, remote, "refs/heads/"+info.DefaultBranch)
	if err != nil {
		return err
	}
	if err := w.complete(ctx, w.repo, mirror, tip.AsOf, &tips[0]); err != nil {
		return err
	}
	commit, err := w.prepared(ctx, w.repo, mirror, tips[0])
	if err != nil {
		return err
	}
	change := impact.Change{
		Repo: w.repo.String(), Base: commit, Changed: commit, Result: commit, Trusted: commit, DefaultBranch: info.DefaultBranch, Public: info.Public,
	}
	if tip.Report, err = w.analyzer.Analyze(ctx, mirror, change); err != nil {
		return err
	}
	if tip.Report.GuardsError != "" {
		return errors.New(tip.Report.GuardsError)
	}
	tip.Branch, tip.Commit, tip.Mask = info.DefaultBranch, change.Result, w.maskWith(tip.Report.Policy.Redact)
	return nil
}
