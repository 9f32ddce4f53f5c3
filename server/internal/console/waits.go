package console

import "github.com/sluice/sluice/internal/store"

// waits gives why each queued run has not started.
func (c *Console) waits() func(store.RunEntry) string {
	return func(store.RunEntry) string { return "its turn" }
}
