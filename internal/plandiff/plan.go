package plandiff

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// Options say how a plan was made.
type Options struct {
	// Changes is the engine's own verdict. Terraform 0.13 lists every output as changed.
	Changes     bool
	RefreshOnly bool
	// Mask is applied to every text before it is quoted, split or cut.
	Mask func(string) string
}

// Write stores a plan's changes for Read.
func Write(to io.Writer, plan *tfjson.Plan, o Options) error {
	// Before Terraform 1.1, the marks are missing or cannot be relied on.
	unmarked := strings.HasPrefix(plan.FormatVersion, "0.")
	var changes []Change
	add := func(resource *tfjson.ResourceChange, drift bool) {
		if resource.Change == nil {
			return
		}
		change := describe(resource, o.Mask)
		if drift {
			change.Action = "drift"
		}
		if change.Action == "" {
			return
		}
		if change.Action != "forget" {
			change.Attributes, change.Omitted = compare(resource.Change, unmarked, o.Mask)
		}
		changes = append(changes, change)
	}
	for _, resource := range plan.ResourceChanges {
		add(resource, false)
	}
	for _, invocation := range plan.ActionInvocations {
		change := Change{Address: o.Mask(invocation.Address), Action: "invoke"}
		arguments := &tfjson.Change{After: invocation.ConfigValues, AfterUnknown: invocation.ConfigUnknown, AfterSensitive: invocation.ConfigSensitive}
		change.Attributes, change.Omitted = compare(arguments, unmarked, o.Mask)
		changes = append(changes, change)
	}
	if o.RefreshOnly {
		for _, resource := range plan.ResourceDrift {
			add(resource, true)
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int {
		// The dot keeps module.a.module.b next to module.a, ahead of module.a-b.
		return cmp.Compare(strings.ReplaceAll(a.Module, ".", "\x00"), strings.ReplaceAll(b.Module, ".", "\x00"))
	})
	for _, name := range slices.Sorted(maps.Keys(plan.OutputChanges)) {
		if output := plan.OutputChanges[name]; o.Changes && output != nil && actionOf(output.Actions) != "" {
			change := Change{Address: o.Mask("output." + name), Output: true, Action: actionOf(output.Actions)}
			marked := *output
			if unmarked {
				marked.AfterSensitive = true
			}
			change.Attributes, change.Omitted = compare(&marked, unmarked, o.Mask)
			changes = append(changes, change)
		}
	}
	return write(to, unmarked, changes)
}

func describe(resource *tfjson.ResourceChange, mask func(string) string) Change {
	change := Change{
		Address: mask(resource.Address), Module: mask(resource.ModuleAddress), Action: actionOf(resource.Change.Actions),
		Reason: string(resource.ActionReason), Imported: resource.Change.Importing != nil, Deposed: resource.DeposedKey,
	}
	if resource.PreviousAddress != resource.Address {
		change.MovedFrom = mask(resource.PreviousAddress)
	}
	switch {
	case change.Action != "":
	case change.Imported:
		change.Action = "import"
	case change.MovedFrom != "":
		change.Action = "move"
	}
	return change
}

// actionOf names the engine's actions, and is empty for none.
func actionOf(actions tfjson.Actions) string {
	switch {
	case len(actions) > 1:
		return "replace"
	case len(actions) == 0 || actions.NoOp():
		return ""
	case actions[0] == "open": // OpenTofu says that of an ephemeral resource.
		return "read"
	case !slices.Contains(Actions, string(actions[0])):
		return "unknown"
	}
	return string(actions[0])
}
