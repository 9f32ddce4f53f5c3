package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/store"
)

// key is the same for two preparations that may share a run.
func (p preparation) key() (string, error) {
	hooks, err := json.Marshal(p.hooks)
	// What saw a pull request's variables must never stand for a branch's tip.
	text := fmt.Appendf(nil, "%q %q %t %q %s", p.pull.Repo, p.commit, p.permit != nil, p.pool, hooks)
	if !p.after.IsZero() {
		text = fmt.Appendf(text, " %d %d", p.pull.Number, p.after.UnixNano())
	}
	return fmt.Sprintf("%x", sha256.Sum256(text)), err
}

// readNote keeps a note that is in use from being pruned. One that is lost only has its hooks run again.
func (s *Server) readNote(ctx context.Context, key string) (note store.Prepared, err error) {
	err = s.store.View(ctx, func(tx store.Tx) { note = tx.Prepared(key) })
	if err == nil && note.Run != "" && time.Since(note.Used) > pruneInterval {
		err = s.writeNote(ctx, key, note)
	}
	return note, err
}

func (s *Server) writeNote(ctx context.Context, key string, note store.Prepared) error {
	note.Used = time.Now()
	return s.store.Update(ctx, func(tx store.Tx) { tx.PutPrepared(key, note) })
}

// preparations knows who waits for which prepare hooks.
type preparations struct {
	turns [64]sync.Mutex

	mu      sync.Mutex
	running map[string]runningHooks
}

type runningHooks struct {
	ended context.Context //nolint:containedctx // It is only a signal.
	end   context.CancelFunc
}

func (n *preparations) lock(key string) (unlock func()) {
	turn := &n.turns[int(crc32.ChecksumIEEE([]byte(key))>>1)%len(n.turns)]
	turn.Lock()
	return turn.Unlock
}

// await gives a context that ends with the next wake for the run, or with news of it from another server.
func (n *preparations) await(run string, others host) context.Context {
	n.mu.Lock()
	defer n.mu.Unlock()
	hooks, known := n.running[run]
	if known {
		return hooks.ended
	}
	hooks.ended, hooks.end = context.WithCancel(context.Background())
	n.running[run] = hooks
	news, stop := others.watchRun(run)
	go func() {
		defer stop()
		select {
		case <-news:
			n.wake(run)
		case <-hooks.ended.Done():
		}
	}()
	return hooks.ended
}

func (n *preparations) wake(run string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if hooks, known := n.running[run]; known {
		hooks.end()
		delete(n.running, run)
	}
}
