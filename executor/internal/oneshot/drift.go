package oneshot

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/sluice/sluice/executor/internal/planfile"
)

// updated is false for an update that only marks a value as sensitive, or no longer.
func (i instance) updated() bool {
	if !i.actions().Update() {
		return false
	}
	return !reflect.DeepEqual(i.change.Before, i.change.After) || hasUnknown(i.change.AfterUnknown)
}

// reconfigured reports whether an update comes from the code, and does not just undo drift.
func (i instance) reconfigured() bool {
	if !i.updated() || i.change.Importing != nil {
		return false
	}
	return i.drift == nil || changesUndrifted(i.drift.Before, i.change.Before, i.change.After, i.change.AfterUnknown)
}

// changesUndrifted reports whether a value that the refresh left alone gets
// another, known one. A job's status drifts as it runs, so any drift at all
// cannot be the test. The values are decoded JSON.
func changesUndrifted(stored, before, after, unknown any) bool {
	if unknown == true {
		return false
	}
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			stored, _ := stored.(map[string]any)
			unknown, _ := unknown.(map[string]any)
			keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
			return slices.ContainsFunc(keys, func(key string) bool {
				return changesUndrifted(stored[key], before[key], after[key], unknown[key])
			})
		}
	case []any:
		// A single block is a list of one. Longer lists may be sets, whose order means nothing.
		stored, _ := stored.([]any)
		if after, _ := after.([]any); len(stored) == 1 && len(before) == 1 && len(after) == 1 {
			unknown, _ := unknown.([]any)
			return changesUndrifted(stored[0], before[0], after[0], append(unknown, nil)[0])
		}
	}
	return reflect.DeepEqual(stored, before) && !reflect.DeepEqual(before, after) && !hasUnknown(unknown)
}

func hasUnknown(marks any) bool {
	switch marks := marks.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(marks)), hasUnknown)
	case []any:
		return slices.ContainsFunc(marks, hasUnknown)
	}
	return marks == true
}

// replacedForDrift reports whether all that forces a replacement has drifted.
func (i instance) replacedForDrift() bool {
	if i.drift == nil || !planfile.Replaces(i.actions()) || len(i.change.ReplacePaths) == 0 {
		return false
	}
	return !slices.ContainsFunc(i.change.ReplacePaths, func(path any) bool {
		return reflect.DeepEqual(valueAt(i.drift.Before, path), valueAt(i.change.Before, path))
	})
}

// valueAt follows a path of the plan's JSON, and returns nil where it leads nowhere.
func valueAt(value, path any) any {
	steps, _ := path.([]any)
	for _, step := range steps {
		switch within := value.(type) {
		case map[string]any:
			value = within[fmt.Sprint(step)]
		case []any:
			at, err := strconv.Atoi(fmt.Sprint(step))
			if err != nil || at < 0 || at >= len(within) {
				return nil
			}
			value = within[at]
		default:
			return nil
		}
	}
	return value
}
