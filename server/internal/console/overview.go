package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/present"
)

const (
	longLock = "long-lock"
	// A lock is worth a look sooner if others wait for it.
	longWithQueue, longAlone = 24 * time.Hour, 7 * 24 * time.Hour
)

var byUrgency = []string{
	string(present.Interrupted), string(present.ApplyFailed), string(present.MergedUnapplied), longLock, string(present.PlanFailed),
}

// Overview implements api.Service.
func (c *Console) Overview(ctx context.Context) (view api.Overview, err error) {
	summarize := c.summarizer(ctx)
	err = c.Store.View(ctx, func(tx store.Tx) {
		view = api.Overview{Freeze: freezeOf(tx.Freeze()), Attention: []api.Attention{}, Waiting: []api.Attention{}}
		refs := newRefs(tx)
		for _, id := range tx.ActivePulls() {
			p := tx.Pull(id)
			refs.known[id] = refOf(p)
			c.addConcerns(&view, tx, p)
		}
		for _, lock := range tx.HeldLocks() {
			holder, queued := lock.Claims[0], len(lock.Claims)-1
			if age := time.Since(holder.Since); lock.Apply == "" && (age > longAlone || queued > 0 && age > longWithQueue) {
				view.Attention = append(view.Attention, api.Attention{
					Kind: longLock, Pull: refs.of(holder.Pull), Stack: holder.Stack, Since: holder.Since,
					Detail: fmt.Sprintf("it has held the lock for a long time, with %d in the queue", queued),
				})
			}
		}
		runs := func(state string) []api.RunSummary {
			list := []api.RunSummary{}
			for _, entry := range slices.Backward(tx.Runs(store.RunFilter{State: state, Limit: maxLimit})) {
				run := summarize(entry)
				run.Pull = refs.of(entry.Pull)
				list = append(list, run)
			}
			return list
		}
		view.Running, view.Queued = runs(store.Running), runs(store.Queued)
	})
	slices.SortStableFunc(view.Attention, func(a, b api.Attention) int {
		return cmp.Or(cmp.Compare(slices.Index(byUrgency, a.Kind), slices.Index(byUrgency, b.Kind)), a.Since.Compare(b.Since))
	})
	return view, err
}

func (c *Console) addConcerns(view *api.Overview, tx store.Tx, p *store.Pull) {
	concerns := present.Concerns(tx, p, c.Style(p.ID.Repo.Host))
	if len(concerns) == 0 {
		return
	}
	mask := c.maskFor(p)
	for _, concern := range concerns {
		list := &view.Attention
		if concern.Kind == present.Waiting {
			list = &view.Waiting
		}
		*list = append(*list, api.Attention{
			Kind: string(concern.Kind), Pull: refOf(p), Stack: concern.Stack, Detail: mask(concern.Detail.Plain), Run: concern.Run, Since: concern.Since,
		})
	}
}
