package planfile

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// outputsAttribute has the types of the data sources that read another state, and where each puts its outputs.
var outputsAttribute = map[string]string{"terraform_remote_state": "outputs", "tfe_outputs": "values"}

// DataSources returns the instances, in any module, that have read another state
// for the plan. Their values are in clear. One that is put off until the apply has read nothing yet.
func DataSources(plan *tfjson.Plan) []*tfjson.StateResource {
	if plan.PriorState == nil || plan.PriorState.Values == nil || plan.PriorState.Values.RootModule == nil {
		return nil
	}
	var found []*tfjson.StateResource
	for modules := []*tfjson.StateModule{plan.PriorState.Values.RootModule}; len(modules) > 0; modules = modules[1:] {
		modules = append(modules, modules[0].ChildModules...)
		for _, resource := range modules[0].Resources {
			if resource.Mode == tfjson.DataResourceMode && outputsAttribute[resource.Type] != "" && !readLater(plan, resource) {
				found = append(found, resource)
			}
		}
	}
	return found
}

// readLater is also true of one that is gone from the code, which old engines list as deleted.
func readLater(plan *tfjson.Plan, resource *tfjson.StateResource) bool {
	return slices.ContainsFunc(plan.ResourceChanges, func(c *tfjson.ResourceChange) bool {
		return c.Address == resource.Address && c.Change != nil && !c.Change.Actions.NoOp()
	})
}

// Reading is what one data source or dependency has given.
type Reading struct {
	// Name is a data source's address, or words for a dependency.
	Name string `json:"name"`
	// Outputs has a digest of each value.
	Outputs map[string]string `json:"outputs,omitempty"`
}

// Readings returns one for each of the plan's DataSources. text is the plan's JSON.
func Readings(plan *tfjson.Plan, text []byte) ([]Reading, error) {
	if len(DataSources(plan)) == 0 {
		return nil, nil
	}
	// A plan's own decoding rounds the numbers in its state.
	exact := struct {
		State *tfjson.State `json:"prior_state"`
	}{&tfjson.State{}}
	exact.State.UseJSONNumber(true)
	if err := json.Unmarshal(text, &exact); err != nil {
		return nil, err
	}
	var readings []Reading
	for _, resource := range DataSources(&tfjson.Plan{PriorState: exact.State, ResourceChanges: plan.ResourceChanges}) {
		outputs, _ := resource.AttributeValues[outputsAttribute[resource.Type]].(map[string]any) // It is null if there are none.
		readings = append(readings, ReadingOf(resource.Address, outputs))
	}
	return readings, nil
}

// ReadingOf takes values that have come from JSON.
func ReadingOf[Value any](name string, outputs map[string]Value) Reading {
	reading := Reading{Name: name, Outputs: map[string]string{}}
	for output, value := range outputs {
		text, _ := json.Marshal(value) //nolint:errchkjson // It came from JSON.
		reading.Outputs[output] = fmt.Sprintf("%x", sha256.Sum256(text))
	}
	return reading
}

// CompareReadings words each of the planned readings that is different now, without its
// values, and names those that have not been read again.
func CompareReadings(planned, now []Reading) (changed, unread []string) {
	const few = 10
	for _, was := range planned {
		at := slices.IndexFunc(now, func(r Reading) bool { return r.Name == was.Name })
		if at < 0 {
			unread = append(unread, was.Name)
			continue
		}
		is := now[at]
		names := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was.Outputs)), maps.Keys(is.Outputs))))
		names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return was.Outputs[name] == is.Outputs[name] })
		if len(names) > few {
			names = append(names[:few], fmt.Sprintf("and %d more", len(names)-few))
		}
		if len(names) > 0 {
			changed = append(changed, fmt.Sprintf("%s (%s)", was.Name, strings.Join(names, ", ")))
		}
	}
	return changed, unread
}
