package suggest

import (
	"slices"
	"testing"
)

func TestNear(t *testing.T) {
	known := []string{"prod/network", "network", "database", "network"}
	for typed, want := range map[string][]string{
		"ntework":  {"network"},
		"Network":  {"network", "prod/network"},
		"frontend": nil,
	} {
		if got := Near(typed, known, 3); !slices.Equal(got, want) {
			t.Errorf("Near(%q) = %q, want %q", typed, got, want)
		}
	}
}
