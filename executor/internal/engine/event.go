package engine

import (
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/output"
)

// EventKind is what an Event tells of.
type EventKind string

// The kinds, by the engines' own names. Before Terraform 0.15.3 there are only
// Interrupt, ProvisionStart, ProvisionProgress and those that begin with Apply.
const (
	ApplyStart EventKind = "apply_start"
	// ApplyComplete comes after the resource's provisioners.
	ApplyComplete     EventKind = "apply_complete"
	ApplyErrored      EventKind = "apply_errored"
	ProvisionStart    EventKind = "provision_start"
	ProvisionProgress EventKind = "provision_progress"
	ProvisionComplete EventKind = "provision_complete"
	// ProvisionErrored is followed by ApplyComplete under on_failure = continue.
	ProvisionErrored EventKind = "provision_errored"
	Diagnostic       EventKind = "diagnostic"
	Outputs          EventKind = "outputs"
	ChangeSummary    EventKind = "change_summary"
	// Drift is a change that was made outside the engine. Only a plan tells of it.
	Drift EventKind = "resource_drift"
	// Interrupt says that the engine has begun to stop. The name is Sluice's.
	Interrupt EventKind = "interrupt"
)

// Event is one step of a command. Nothing in it is masked.
type Event struct {
	Kind    EventKind
	Address string
	// Type is the resource's. Older engines do not tell it.
	Type string
	// Action is never a replacement, which comes as a create and a delete.
	Action tfjson.Action
	// IDKey and IDValue are the attribute that the engine shows for the object. It need not be unique.
	IDKey, IDValue string
	// Deposed is the key of a deposed object. Only older engines tell it, and only in ApplyStart.
	Deposed string
	// Provisioner is a provisioner's type, and Output a line that it printed.
	Provisioner, Output string

	Diagnostic tfjson.Diagnostic
	// Outputs lack the values of the sensitive ones.
	Outputs map[string]output.Value
	Changes Changes
}

// Changes counts what an apply did.
type Changes struct {
	Add    int `json:"add"`
	Change int `json:"change"`
	Import int `json:"import"`
	Remove int `json:"remove"`
}
