package localstate

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/stack"
)

func TestASnapshotIsNeverHalfWritten(t *testing.T) {
	older, newer, half := []byte(`{"version":4,"serial":1}`), []byte(`{"version":4,"serial":2}`), []byte(`{"version":4,"ser`)
	for name, c := range map[string]struct {
		state, previous []byte
		want            Snapshot
	}{
		"at rest":            {newer, older, Snapshot{State: newer, Previous: older}},
		"left damaged":       {half, older, Snapshot{State: half, Previous: older, Damaged: true}},
		"held and untouched": {newer, older, Snapshot{State: newer, Previous: older, InUse: true}},
		"being written":      {half, older, Snapshot{State: older, Previous: older, InUse: true}},
		"just truncated":     {[]byte{}, older, Snapshot{State: older, Previous: older, InUse: true}},
		"first write":        {half, nil, Snapshot{InUse: true}},
	} {
		t.Run(name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			dataDir := t.TempDir()
			kept := For(Place{Dir: dataDir}, "forge.test/acme/infra", stack.Definition{Dir: "a/b", Workspace: "default"})
			held, err := kept.Hold(t.Context())
			must(err)
			defer held.Release()
			if !c.want.InUse {
				held.Release()
			}
			must(os.WriteFile(kept.Path(), c.state, 0o600))
			if c.previous != nil {
				must(os.WriteFile(kept.Path()+PreviousSuffix, c.previous, 0o600))
			}
			all, err := All(dataDir)
			if err != nil || len(all) != 1 {
				t.Fatalf("found %v, %v", all, err)
			}
			got, err := all[0].Snapshot(t.Context(), time.Millisecond)
			must(err)
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
