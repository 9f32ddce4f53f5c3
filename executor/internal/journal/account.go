// Package journal is an apply's write-ahead record of its changes, from which
// the state can be completed when the engine could not save it.
package journal

import (
	"encoding/json"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/internal/stack"
)

// Account is what a journal tells of its apply.
type Account struct {
	Header
	// FirstEvent is when the engine first showed that it held the backend's lock; zero if it never did.
	FirstEvent time.Time
	// LastSign is the last time at which the supervisor is known to have lived.
	LastSign time.Time
	// Steps has every step of the plan: first those that began, in the order of their ends, then the others.
	Steps []Step
	// Edits are what the plan does to the state alone: it forgets an object, or
	// moves or imports one that it leaves as it is. No event tells when.
	Edits []Step
	// Untied are the changes that a provider has made, and that fit several steps or none.
	Untied []Untied
}

// Header is written before the engine starts.
type Header struct {
	Version int       `json:"version"`
	Run     string    `json:"run"`
	Began   time.Time `json:"began"`
	// Who is the holder that the engine names in the backend's lock: user@host.
	Who           string `json:"who"`
	EngineVersion string `json:"engine_version"`
	// Base is the state that the backend held, as "state pull" gives it; empty if there was none.
	Base json.RawMessage `json:"base,omitempty"`
	// Refreshed is the state that the plan starts from, with its refresh, moves
	// and imports, in the same form. It is empty if the plan file is encrypted.
	Refreshed json.RawMessage `json:"refreshed,omitempty"`
	// SealedKey is set for an encrypted state. Base, Refreshed and the answers' values can then be read only after Unseal.
	SealedKey json.RawMessage `json:"sealed_key,omitempty"`
	// Jobs are the plan's.
	Jobs []stack.PlannedJob `json:"jobs,omitempty"`
}

// Status is how far a step got.
type Status string

// The statuses.
const (
	NotStarted Status = "not-started"
	// InFlight means that it began, and that no answer is tied to it.
	InFlight Status = "in-flight"
	// Finished means that the provider has answered, with or without an error.
	Finished Status = "finished"
)

// Step is a create, update or delete of one object.
type Step struct {
	Resource
	// Shown is the address, masked.
	Shown  string
	Action tfjson.Action
	// Deposed is the key of an object that was deposed before this apply.
	Deposed string
	// Replaces is set for both halves of a replacement, and CreateFirst if the create goes first.
	Replaces, CreateFirst bool
	Status                Status
	// Presumed is set for a step that is InFlight only because the journal may lack its start.
	Presumed bool
	// Failed is set if the provider or the engine reported an error.
	Failed bool
	// Provisioned is false for a create whose provisioners are not known to have finished well.
	Provisioned bool
	// ProvisionerFailed is set even where on_failure let the step complete.
	ProvisionerFailed bool
	// Answer is nil for a step that did not pass the relay, or is not Finished.
	Answer *Answer
	// Orphan describes the object of a create that began, for when the state cannot be given it.
	Orphan stack.Orphan
}

// Resource says where a state keeps an instance, in the state file's own terms.
type Resource struct {
	Address string `json:"address"`
	// PreviousAddress is set if the plan moves it.
	PreviousAddress string          `json:"previous_address,omitempty"`
	Module          string          `json:"module,omitempty"`
	Type            string          `json:"type"`
	Name            string          `json:"name"`
	IndexKey        json.RawMessage `json:"index_key,omitempty"`
	// Provider is like module.m.provider["registry.terraform.io/hashicorp/aws"].alias.
	Provider string `json:"provider"`
	// SensitiveAttributes are the planned object's.
	SensitiveAttributes json.RawMessage `json:"sensitive_attributes,omitempty"`
	// Dependencies are resource addresses without keys, as far as they are known.
	Dependencies []string `json:"dependencies,omitempty"`
}

// Answer is a provider's answer to a change. Objects are as in a state file, with null for what is unknown.
type Answer struct {
	// Prior is empty for a create, and New where no object is left.
	Prior, New            json.RawMessage
	Private               []byte
	SchemaVersion         int64
	Identity              json.RawMessage
	IdentitySchemaVersion int64
}

// Untied is an answer that cannot be given a single address.
type Untied struct {
	Type   string
	Action tfjson.Action
	Answer Answer
	Failed bool
	// Orphan has the addresses that it may belong to.
	Orphan stack.Orphan
}
