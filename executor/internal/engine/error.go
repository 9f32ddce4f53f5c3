package engine

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
)

// The engines' words for a state that may not be saved.
const (
	notPersisted  = "Failed to persist state to backend"
	twoInterrupts = "Two interrupts received"
)

// publicSummaries are the engines' own fixed words. Any other summary may be a
// provider's, and those quote values.
var publicSummaries = []string{
	"Argument or block definition required",
	"Backend initialization required",
	"Error acquiring the state lock",
	"Error releasing the state lock",
	"Error in function call",
	"Failed to download module",
	"Failed to install provider",
	"Failed to query available provider packages",
	"Failed to save state",
	"Inconsistent dependency lock file",
	"Instance cannot be destroyed",
	"Invalid expression",
	"Invalid function argument",
	"Invalid reference",
	"Invalid value for input variable",
	"Invalid value for variable",
	"Missing required argument",
	"No configuration files",
	"No value for required variable",
	"Reference to undeclared input variable",
	"Reference to undeclared local value",
	"Reference to undeclared module",
	"Reference to undeclared resource",
	"Resource postcondition failed",
	"Resource precondition failed",
	"Saved plan is stale",
	"Unclosed configuration block",
	"Unreadable module directory",
	"Unsupported argument",
	"Unsupported attribute",
	"Unsupported block type",
	"local-exec provisioner error",
}

// Error is a command that failed. Its first line holds no values.
type Error struct {
	command string
	stderr  string
	status  syscall.WaitStatus
	// cause is set when the exit status is not what went wrong.
	cause error
}

func (e *Error) Error() string {
	details := e.stderr
	if e.cause != nil {
		details += "\n" + e.cause.Error()
	}
	return strings.TrimSpace(e.headline() + "\n" + strings.TrimSpace(details))
}

func (e *Error) headline() string {
	switch {
	case e.status.Signaled():
		return fmt.Sprintf("%s was ended by a signal (%s)", e.command, e.status.Signal())
	case e.status.ExitStatus() > 1:
		return fmt.Sprintf("%s crashed with exit status %d", e.command, e.status.ExitStatus())
	}
	if i := slices.IndexFunc(publicSummaries, e.reports); i >= 0 {
		return e.command + " failed: " + publicSummaries[i]
	}
	return e.command + " failed"
}

// reports tells whether the command printed an error with exactly that summary.
func (e *Error) reports(summary string) bool {
	return strings.Contains("\n"+e.stderr+"\n", "\nError: "+summary+"\n")
}

// disorderly tells whether the engine ended without the chance to save its state.
func (e *Error) disorderly() bool {
	return e.status.Signaled() || e.status.ExitStatus() > 1 || strings.Contains(e.stderr, twoInterrupts)
}
