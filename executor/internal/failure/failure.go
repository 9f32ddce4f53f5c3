// Package failure keeps the line of an error that anyone may see apart from its
// details, which can quote values.
package failure

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

type failure struct {
	line    string
	details error
}

func (f *failure) Error() string {
	if f.details == nil {
		return f.line
	}
	return f.line + "\n" + f.details.Error()
}

func (f *failure) Unwrap() error { return f.details }

// New makes an error of one line, which must hold no values.
func New(format string, args ...any) error { return Wrap(nil, format, args...) }

// Wrap puts a line that holds no values above the details.
func Wrap(details error, format string, args ...any) error {
	line := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	return &failure{line: line, details: details}
}

// Text spells an error for a result. Any error that can quote a value must have
// gone through Wrap.
func Text(err error) string {
	line, details, _ := strings.Cut(err.Error(), "\n")
	// The engines report a full disk only as text.
	if errors.Is(err, syscall.EDQUOT) || strings.Contains(details, syscall.ENOSPC.Error()) {
		line += " (the disk is full)"
	}
	return strings.TrimSpace(line + "\n" + details)
}
