package planfile

import (
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
)

// Replaces reports whether a new object takes an old one's place. The old one is
// deleted or, with destroy = false, forgotten, and that can come first or last.
func Replaces(actions tfjson.Actions) bool {
	removes := slices.Contains(actions, tfjson.ActionDelete) || slices.Contains(actions, tfjson.ActionForget)
	return len(actions) == 2 && removes && slices.Contains(actions, tfjson.ActionCreate)
}

// KnownActions is false for what a later engine may add, which could do anything to the object.
func KnownActions(a tfjson.Actions) bool {
	return a.NoOp() || a.Create() || a.Read() || a.Update() || a.Delete() || a.Forget() || Replaces(a)
}

// ActionsOf returns the actions of a change, or none if it lacks them.
func ActionsOf(resource *tfjson.ResourceChange) tfjson.Actions {
	if resource.Change == nil {
		return nil
	}
	return resource.Change.Actions
}

// OnObject reports whether a change is to a real object. Only data sources and
// ephemeral resources are known to have none.
func OnObject(resource *tfjson.ResourceChange) bool {
	return resource.Mode != tfjson.DataResourceMode && resource.Mode != "ephemeral"
}

// Moves reports whether the object had another address before the plan.
func Moves(resource *tfjson.ResourceChange) bool {
	return resource.PreviousAddress != "" && resource.PreviousAddress != resource.Address
}

// Imports reports whether the plan brings the object into the state.
func Imports(resource *tfjson.ResourceChange) bool {
	return resource.Change != nil && resource.Change.Importing != nil
}
