package server

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/drift"
	"github.com/sluice/sluice/server/internal/notify"
	"github.com/sluice/sluice/vcs"
)

// Receiver is an entry of notify in the server's config file.
type Receiver struct {
	URL secret.Value `yaml:"url"`
	// URLFile is for whoever reads the config, and has to fill in URL from it.
	URLFile string        `yaml:"url_file"`
	Format  notify.Format `yaml:"format"`
	// Events and Repos are all if they are empty.
	Events []notify.Event `yaml:"events"`
	Repos  []string       `yaml:"repos"`
}

type receiver struct {
	Receiver
	// key ties queued notices to it, whatever its place in the config.
	key   string
	repos allowlist
}

func newReceivers(entries []Receiver) ([]receiver, error) {
	receivers := make([]receiver, len(entries))
	for i, entry := range entries {
		entry.Format = cmp.Or(entry.Format, notify.Slack)
		repos, err := newRepoFilter(entry.Repos)
		if err = cmp.Or(entry.check(), err); err != nil {
			return nil, fmt.Errorf("entry %d of notify: %w", i+1, err)
		}
		key := sha256.Sum256([]byte(string(entry.Format) + " " + entry.URL.Reveal()))
		receivers[i] = receiver{entry, fmt.Sprintf("%x", key[:12]), repos}
	}
	return receivers, nil
}

func (r Receiver) check() error {
	if u, err := url.Parse(r.URL.Reveal()); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("url or url_file must give an address like https://hooks.example.com/path")
	}
	if r.Format != notify.Slack && r.Format != notify.JSON {
		return fmt.Errorf("%q is no format; use slack or json", r.Format)
	}
	for _, event := range r.Events {
		if event != notify.ApplyFailed && event != notify.ApplyInterrupted && event != notify.Drift {
			return fmt.Errorf("%q is no event; use apply_failed, apply_interrupted or drift", event)
		}
	}
	return nil
}

// announce queues a message once for each address that wants it. sendNotices must follow the transaction.
func (s *Server) announce(tx store.Tx, repo vcs.Repo, message notify.Message) {
	message.Repo, message.At = repo.String(), message.At.UTC()
	told := map[string]bool{}
	for _, r := range s.receivers {
		if !told[r.key] && r.repos.check(repo) == nil && (len(r.Events) == 0 || slices.Contains(r.Events, message.Event)) {
			told[r.key] = true
			tx.AddNotice(store.Notice{Receiver: r.key, At: message.At, Body: message.Body(r.Format)})
		}
	}
}

// announceApply reports whether an ended run is one to tell of.
func (s *Server) announceApply(tx store.Tx, run store.Run) bool {
	event, cause := notify.ApplyFailed, run.Result.Error
	switch outcome := run.Result.Outcome; {
	case run.Spec.Op != runspec.Apply || run.Started.IsZero() || outcome == runspec.Succeeded || outcome == runspec.Cancelled && run.Stop:
		return false
	case outcome == runspec.Interrupted:
		event = notify.ApplyInterrupted
	case outcome == runspec.Cancelled:
		cause = "Sluice had to stop, so Terraform was interrupted and saved its state"
	}
	mask := s.maskWith(run.Spec.Redact)
	cause, _, _ = strings.Cut(strings.TrimSpace(mask(cause)), "\n")
	s.announce(tx, run.Pull.Repo, notify.Message{
		ID: run.Spec.ID, Event: event, At: run.Ended, URL: s.config.PublicURL + "/runs/" + run.Spec.ID,
		Stacks: []notify.Stack{{Name: mask(run.Spec.Stack.Name)}}, Pull: run.Pull.Number, PullURL: tx.Pull(run.Pull).URL, User: run.By, Error: cause,
	})
	return true
}

// announceDrift tells of a round that has ended with the run last.
func (s *Server) announceDrift(tx store.Tx, last store.Run, fresh []store.KnownStack) {
	mask := s.maskWith(last.Spec.Redact)
	message := notify.Message{ID: last.Spec.ID, Event: notify.Drift, At: last.Ended, URL: drift.StacksURL(s.config.PublicURL, last.Pull.Repo)}
	for _, known := range fresh {
		message.Stacks = append(message.Stacks, notify.Stack{Name: mask(known.Name), Counts: &known.Drift.Found.Counts})
	}
	s.announce(tx, last.Pull.Repo, message)
}

// maskWith hides everything if the patterns cannot be read.
func (s *Server) maskWith(patterns []string) func(string) string {
	masker, err := s.maskerFor(patterns)
	if err != nil {
		return func(string) string { return secret.Masked }
	}
	return masker.Mask
}
