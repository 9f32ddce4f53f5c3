package command

import (
	"errors"

	"github.com/sluice/sluice/server/internal/comment"
)

// ErrNotCommand is ordinary conversation, which gets no reply.
var ErrNotCommand = errors.New("not a command")

// HintError is a comment that was meant for Sluice but not understood.
type HintError struct {
	// Hint is the whole reply. It names the cause and the next step.
	Hint comment.Markdown
}

func (e *HintError) Error() string { return e.Hint.Plain() }

func hint(format string, args ...comment.Markdown) error {
	return &HintError{Hint: "Nothing was run. " + comment.Format(format, args...)}
}

// echo repeats a word of the user's, which may be of any length.
func echo(word string) comment.Markdown {
	const longest = 100
	if runes := []rune(word); len(runes) > longest {
		word = string(runes[:longest]) + "…"
	}
	return comment.Code(word)
}

// retype tells how to say verb and its options properly. It never offers a
// command that lacks some of the options, because people paste what is offered.
func retype(verb Verb, options string) comment.Markdown {
	const longest = 300
	typed := "sluice " + string(verb)
	cmd, err := parseOptions(verb, options)
	beyondSelector := len(cmd.Flags.Words()) > 0 || verb.EditsState() || cmd.PolicySet != "" || cmd.TakeBack || cmd.AsIs
	if err != nil || beyondSelector || len(options) > longest {
		return comment.Format("comment %s followed by your options", comment.Code(typed))
	}
	if !cmd.Selector.Empty() {
		typed += " " + cmd.Selector.String()
	}
	return "comment " + comment.Code(typed)
}
