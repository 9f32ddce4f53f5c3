package bolt

import (
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), "sluice.db")
		return func() (storetest.Store, error) { return Open(path) }
	})
}
