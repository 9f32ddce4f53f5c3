package executor

import "github.com/sluice/sluice/internal/stack"

// Interruption is how far an apply had got. A replacement counts as two steps.
type Interruption struct {
	Finished   []Step `json:"finished,omitempty"`
	InFlight   []Step `json:"in_flight,omitempty"`
	NotStarted []Step `json:"not_started,omitempty"`
	// Orphans are those that a recovery will not be able to put in the state.
	Orphans []stack.Orphan `json:"orphans,omitempty"`
}

// Step is one thing that an apply does to one object.
type Step struct {
	// Action is "create", "update" or "delete".
	Action  string `json:"action"`
	Address string `json:"address"`
	// Failed is set for a step that finished with an error.
	Failed bool `json:"failed,omitempty"`
}

// Recovery is what a Recover has done. Done again, it says the same.
type Recovery struct {
	// Backup is the copy of the state as it was found, from the data directory. It is empty if there was no state.
	Backup string `json:"backup,omitempty"`
	// Unlocked is set if the backend's lock was the dead run's, and was released.
	Unlocked bool `json:"unlocked,omitempty"`
	// PushedErrored is set if the engine's own errored.tfstate was pushed.
	PushedErrored bool `json:"pushed_errored,omitempty"`
	// Restored are the finished steps that the state lacked.
	Restored []Step `json:"restored,omitempty"`
	// Tainted are the addresses among them whose creation had failed, or whose provisioners had not finished.
	Tainted []string       `json:"tainted,omitempty"`
	Orphans []stack.Orphan `json:"orphans,omitempty"`
}
