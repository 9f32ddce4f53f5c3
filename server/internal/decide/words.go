package decide

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// Style is what wording depends on besides the record.
type Style struct {
	// PullSign stands before a pull request's number on this forge.
	PullSign string
	// StatusPrefix starts the names of Sluice's commit statuses.
	StatusPrefix string
	// PublicURL is the server's address, with no trailing slash.
	PublicURL string
	// Shared is set where kept states and their copies are in a database.
	Shared bool
}

// words phrases things about one pull request.
type words struct {
	style  Style
	pull   *store.Pull
	freeze store.Freeze
}

func newWords(tx store.Tx, p *store.Pull, style Style) words { return words{style, p, tx.Freeze()} }

func (w words) freezeHint() comment.Markdown {
	// The comment may be public, and the reason is meant for the team.
	if w.freeze.Reason == "" || w.pull.Policy.Summary {
		return "an admin has frozen all applies"
	}
	return comment.Format("%s has frozen all applies (%s)", comment.Code(w.freeze.By), sentence(w.freeze.Reason))
}

func (w words) pullRef(other vcs.PullID) comment.Markdown {
	switch {
	case other.Repo == w.pull.ID.Repo:
		return comment.Markdown(w.style.PullSign + strconv.Itoa(other.Number))
	case w.pull.Policy.Summary:
		// This comment may be public, and that repository private.
		return "a pull request of another repository"
	}
	return comment.Code(other.String())
}

func (w words) lockHint(s *store.Stack) comment.Markdown {
	if s.BlockerInterrupted {
		return comment.Format("an apply of %s was interrupted, and nothing is applied to its state until someone comments `recover` there", w.pullRef(*s.Blocker))
	}
	hint := comment.Format("it is locked by %s, until that is merged, closed or unlocked", w.pullRef(*s.Blocker))
	if s.Place > 0 {
		hint += ", and is planned again when its turn comes"
	}
	return hint
}

const conversionHint comment.Markdown = "This repository is configured by `atlantis.yaml`, which is not read once there is a `sluice.yaml`. " +
	"To keep its settings, make that file with `sluice migrate --write`, and edit the result."

// needsConversion reports whether advice, from whichever part of Sluice, names a file that would hide the repository's config.
func (w words) needsConversion(advice string) bool {
	return w.pull.Policy.Translated && strings.Contains(advice, "sluice.yaml")
}

func leftOutHint(s *store.Stack) comment.Markdown {
	if s.Exclusion.Apply {
		return "its Terragrunt config excludes it from applies"
	}
	return comment.Format("its Terragrunt config excludes it from plans but not from applies. Comment %s to plan it all the same", hint("plan", s))
}

func failedCheckHint(s *store.Stack) comment.Markdown {
	return comment.Format("it is applied, but %s. Apply a fix, or comment %s to accept it as it is", sentence(s.FailedCheck.Error), hint("plan", s))
}

func planHint(names []string) comment.Markdown {
	return comment.Code("plan -p " + command.Quote(names[0]))
}

func waitHint(s *store.Stack) comment.Markdown {
	return comment.Format("it waits for %s, and is planned again after that is applied", comment.CodeList(s.WaitsFor, 3))
}

func (w words) removalHint(s *store.Stack) comment.Markdown {
	orphans := comment.Format("%s would be orphaned", comment.Count(s.Resources, "resource"))
	switch {
	case s.LocalState && !s.Rules.LocalState:
		return comment.Format("it is removed, and its local state is not with Sluice. "+
			"Destroy its resources yourself if there are any, then comment %s", hint("unlock", s))
	case s.LocalState:
		return comment.Format("it is removed, and %s. Comment %s to destroy them. If it has moved: %s",
			orphans, hint("plan --destroy", s), keptStateRemedy)
	}
	return comment.Format("it is removed, and %s. Comment %s to destroy them, or %s to leave them",
		orphans, hint("plan --destroy", s), hint("unlock", s))
}

// hint spells a command for one stack.
func hint(verb string, s *store.Stack) comment.Markdown {
	return comment.Code(verb + " -p " + command.Quote(s.Name))
}

// sentence fits foreign text into the middle of one of Sluice's sentences.
func sentence(text string) comment.Markdown {
	const limit = 300
	runes := []rune(strings.TrimRight(firstLine(text), ". "))
	if len(runes) > limit {
		runes = append(runes[:limit], '…')
	}
	return comment.Text(string(runes))
}

func shortCommit(commit string) comment.Markdown { return comment.Code(commit[:min(7, len(commit))]) }
