// Package suggest finds what a user may have meant.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Near gives up to limit of the known words that resemble typed, best first.
func Near(typed string, known []string, limit int) []string {
	typed = strings.ToLower(typed)
	distances := map[string]int{}
	var near []string
	for _, word := range known {
		if _, seen := distances[word]; seen {
			continue
		}
		lower := strings.ToLower(word)
		distance := levenshtein.Distance(typed, lower, nil)
		distances[word] = distance
		// Two edits cover swapped letters.
		if distance <= max(2, len(typed)/3) || len(typed) >= 3 && strings.Contains(lower, typed) {
			near = append(near, word)
		}
	}
	slices.SortFunc(near, func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return near[:min(limit, len(near))]
}
