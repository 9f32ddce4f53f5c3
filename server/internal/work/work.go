// Package work has what the server's background jobs share: their environment,
// one goroutine for each key, periodic tasks, and what to do after a failure.
package work

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// StoreTimeout has a silent database answered for before a forge gives up, which is after ten seconds.
const StoreTimeout = 8 * time.Second

// Env is what every part of a server works with.
type Env struct {
	*Secrets
	Store store.Store
	Log   *slog.Logger
	// Wake is filled in before any work starts.
	Wake *Wakers
}

// Wakers each make sure that the Handler of a key looks at it again. They do not wait for that.
type Wakers struct {
	Pull func(vcs.PullID)
	Run  func(id string)
	// Repo is for a repository's checks for drift.
	Repo func(vcs.Repo)
	// Receiver is for a receiver's notifications.
	Receiver func(key string)
}

// Secrets keeps the server's own secrets out of what it says.
type Secrets struct {
	values []string
	masker *secret.Masker
}

// NewSecrets ignores empty values.
func NewSecrets(values ...secret.Value) *Secrets {
	s := new(Secrets)
	for _, value := range values {
		s.values = append(s.values, value.Reveal())
	}
	s.masker = new(secret.Masker).With(s.values...)
	return s
}

// Describe returns an error's text for a log or a comment.
func (s *Secrets) Describe(err error) string { return s.masker.Mask(err.Error()) }

// Hide masks a text.
func (s *Secrets) Hide(text string) string { return s.masker.Mask(text) }

// Masker masks a repository's redact patterns too.
func (s *Secrets) Masker(patterns []string) (*secret.Masker, error) {
	return secret.NewMasker(s.values, patterns)
}

// Mask is like Masker, and hides everything if the patterns cannot be read.
func (s *Secrets) Mask(patterns []string) func(string) string {
	masker, err := s.Masker(patterns)
	if err != nil {
		return func(string) string { return secret.Masked }
	}
	return masker.Mask
}

// Task is work that is done when a server starts, and then from time to time.
type Task struct {
	Name string
	Due  func(after time.Time) time.Time
	Do   func(context.Context) error
	// Local has every replica do it, and not just one.
	Local bool
}

// Every is for Task.Due.
func Every(interval time.Duration) func(time.Time) time.Time {
	return func(after time.Time) time.Time { return after.Add(interval) }
}

// Next implements cluster.Schedule.
func (t Task) Next(after time.Time) time.Time { return t.Due(after) }

// Once does a task, and logs its failure.
func (t Task) Once(ctx context.Context, env Env) {
	if err := t.Do(ctx); err != nil && ctx.Err() == nil {
		env.Log.Error("the "+t.Name+" failed", "error", env.Describe(err))
	}
}

// Repeat does a task now and whenever it is due, until ctx ends.
func (t Task) Repeat(ctx context.Context, env Env) {
	for ctx.Err() == nil {
		t.Once(ctx, env)
		Pause(ctx, t.Due(time.Now()), nil)
	}
}
