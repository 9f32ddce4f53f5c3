package config

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/suggest"
)

// Error is a mistake in a config file. Its text is fit for the file's author.
type Error struct {
	File string
	// Line is zero when the mistake is not on one line.
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

// errorAt leaves the File for DecodeStrict to fill in.
func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

// choices says what may stand in place of typed.
func choices(typed string, known []string) string {
	if near := suggest.Near(typed, known, 1); len(near) > 0 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	return "use one of " + strings.Join(known, ", ")
}

// didYouMean gives the end of a sentence about typed, or "" if nothing is near.
func didYouMean(typed string, known []string) string {
	if near := suggest.Near(typed, known, 1); len(near) > 0 {
		return fmt.Sprintf("; did you mean %q?", near[0])
	}
	return ""
}
