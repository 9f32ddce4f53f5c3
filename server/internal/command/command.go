// Package command reads pull request comments as commands.
package command

import "github.com/sluice/sluice/internal/stack"

// Verb is what a command asks for.
type Verb string

// The verbs.
const (
	Plan    Verb = "plan"
	Apply   Verb = "apply"
	Unlock  Verb = "unlock"
	Cancel  Verb = "cancel"
	Recover Verb = "recover"
	Help    Verb = "help"
)

// Command is a comment that Sluice understood.
type Command struct {
	Verb     Verb
	Selector Selector
	// Flags are set only for Plan.
	Flags stack.Flags
	// AsIs has Recover take the state as a person has left it.
	AsIs bool
}

// Selector picks stacks. All parts that are set must match.
type Selector struct {
	// Names are names or globs, of which one must match.
	Names []string
	// Dir is clean and relative to the repository's root.
	Dir       string
	Workspace string
}
