package console

import (
	"context"
	"sync"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
)

// Each completes "It waits for".
var waitWords = map[executor.Wait]string{
	executor.WaitForApply:     "an apply on its state",
	executor.WaitForFirstPlan: "a first plan of its repository, which shows what they need",
	executor.WaitForRetry:     "a run that was killed and is being made again alone",
	executor.WaitForLimit:     "a place under the parallel limit",
	executor.WaitForCores:     "a free core",
	executor.WaitForMemory:    "memory",
	executor.WaitForOthers:    "the runs ahead of it",
}

// WaitWords is for Console.Waits.
func WaitWords(wait executor.Wait) string { return waitWords[wait] }

// waits gives why each queued run has not started.
func (c *Console) waits(ctx context.Context) func(store.RunEntry) string {
	waits := sync.OnceValue(func() func(string) string { return c.Waits(ctx) })
	return func(run store.RunEntry) string {
		switch words := waits()(run.ID); {
		case words != "":
			return words
		// Such an apply has its turn, or has lent it to others.
		case run.Op == runspec.Apply:
			return "its requirements to be read from the forge"
		}
		return "its turn"
	}
}
