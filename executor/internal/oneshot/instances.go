package oneshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// instance is what a plan says of one managed resource instance.
type instance struct {
	address, resourceType string
	// storedAs is its address before any move.
	storedAs string
	// change is nil if the plan leaves the instance out, and drift if the refresh found nothing.
	change, drift *tfjson.Change
	// refreshed is set if it is in the state after the refresh.
	refreshed, tainted bool
}

// instancesOf returns a plan's instances, sorted by address. Deposed objects are nobody's job.
func instancesOf(plan *tfjson.Plan) []instance {
	found := map[string]instance{}
	for _, resource := range priorResources(plan) {
		if resource.Mode == tfjson.ManagedResourceMode && resource.DeposedKey == "" {
			found[resource.Address] = instance{address: resource.Address, storedAs: resource.Address, refreshed: true, tainted: resource.Tainted}
		}
	}
	for n, resource := range slices.Concat(plan.ResourceDrift, plan.ResourceChanges) {
		if resource.Mode != tfjson.ManagedResourceMode || resource.DeposedKey != "" || resource.Change == nil {
			continue
		}
		i := found[resource.Address]
		i.address, i.resourceType = resource.Address, resource.Type
		i.storedAs = cmp.Or(resource.PreviousAddress, i.storedAs, resource.Address)
		if n < len(plan.ResourceDrift) {
			i.drift = resource.Change
		} else {
			i.change = resource.Change
		}
		found[resource.Address] = i
	}
	return slices.SortedFunc(maps.Values(found), func(a, b instance) int { return strings.Compare(a.address, b.address) })
}

func priorResources(plan *tfjson.Plan) []*tfjson.StateResource {
	if plan.PriorState == nil || plan.PriorState.Values == nil || plan.PriorState.Values.RootModule == nil {
		return nil
	}
	var resources []*tfjson.StateResource
	for modules := []*tfjson.StateModule{plan.PriorState.Values.RootModule}; len(modules) > 0; modules = modules[1:] {
		resources, modules = append(resources, modules[0].Resources...), append(modules, modules[0].ChildModules...)
	}
	return resources
}

// declared returns the addresses of a module's resource blocks, which may have no instance.
func declared(module *tfjson.ConfigModule, prefix string) []string {
	if module == nil {
		return nil
	}
	var addresses []string
	for _, resource := range module.Resources {
		if resource.Mode == tfjson.ManagedResourceMode {
			addresses = append(addresses, prefix+resource.Address)
		}
	}
	for name, call := range module.ModuleCalls {
		addresses = append(addresses, declared(call.Module, prefix+"module."+name+".")...)
	}
	return addresses
}

// remaining returns the addresses of the instances that exist after a plan.
func remaining(instances []instance) []string {
	var addresses []string
	for _, i := range instances {
		if i.remains() {
			addresses = append(addresses, i.address)
		}
	}
	return addresses
}

func (i instance) actions() tfjson.Actions {
	if i.change == nil {
		return nil
	}
	return i.change.Actions
}

// runs is true for a creation and for a replacement.
func (i instance) runs() bool { return slices.Contains(i.actions(), tfjson.ActionCreate) }

func (i instance) deleted() bool { return i.actions().Delete() }

func (i instance) vanished() bool { return i.drift != nil && i.drift.Actions.Delete() }

func (i instance) remains() bool {
	return i.runs() || i.refreshed && !i.deleted() && !i.actions().Forget()
}
