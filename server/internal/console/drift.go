package console

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/store"
)

func driftOf(result store.Drift) *api.Drift {
	if result.Status == "" {
		return nil
	}
	drift := &api.Drift{Status: string(result.Status), Reason: result.Reason, Checked: result.Checked, Run: result.Run}
	if found := result.Found; found != nil {
		drift.Found = &api.FoundDrift{Counts: found.Counts, Since: found.Since, Run: found.Run}
	}
	return drift
}

// cancelAlone stops a run that has no pull request to decide on it.
func (c *Console) cancelAlone(ctx context.Context, by, id string) (api.Receipt, error) {
	const outcome = "The run has been told to stop."
	var refused error
	err := c.Store.Update(ctx, func(tx store.Tx) {
		run, found := tx.Run(id)
		if refused = nil; !found || run.Result != nil {
			refused = errRunEnded
			return
		}
		run.Stop = true
		tx.PutRun(run)
		tx.AddAudit(store.AuditEntry{
			At: time.Now(), User: by, Via: store.ViaAdmin, Action: "cancel", Pull: run.Pull, Stacks: []string{run.Spec.Stack.Name}, Run: id, Outcome: outcome,
		})
	})
	if err != nil {
		return api.Receipt{}, err
	} else if refused != nil {
		return api.Receipt{}, refused
	}
	c.WakeRun(id)
	return api.Receipt{Done: true, Message: outcome}, nil
}
