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

	Import          Verb = "import"
	StateRm         Verb = "state rm"
	ApprovePolicies Verb = "approve_policies"
)

// EditsState reports whether the verb writes to a state without a plan.
func (v Verb) EditsState() bool { return v == Import || v == StateRm }

// Command is a comment that Sluice understood.
type Command struct {
	Verb     Verb
	Selector Selector
	// Flags are set only for Plan and, with variables alone, for Import.
	Flags stack.Flags
	// AsIs has Recover take the state as a person has left it.
	AsIs bool
	// Edit is set for Import and StateRm.
	Edit stack.StateEdit
	// PolicySet narrows ApprovePolicies to one set, and TakeBack has it end waivers.
	PolicySet string
	TakeBack  bool
}

// Selector picks stacks. All parts that are set must match.
type Selector struct {
	// Names are names or globs, of which one must match.
	Names []string
	// Dir is clean and relative to the repository's root.
	Dir       string
	Workspace string
}
