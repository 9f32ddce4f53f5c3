package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// preparedNote is what is known of one commit's prepare hooks.
type preparedNote struct {
	Run string `json:"run"`
	// Commit is the derived one, once the run has succeeded.
	Commit   string   `json:"commit,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// key is the same for two preparations that may share a run.
func (p preparation) key() (string, error) {
	hooks, err := json.Marshal(p.hooks)
	// What saw a pull request's variables must never stand for a branch's tip.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %t %s", p.pull.Repo, p.commit, p.permit != nil, hooks))), err
}

// preparations keeps the notes in files. Like the mirrors that they speak of,
// they are in no backup: one that is lost only has its hooks run again.
type preparations struct {
	dir   string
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

// read gives an empty note for one that is missing or damaged.
func (n *preparations) read(key string) (note preparedNote) {
	path := filepath.Join(n.dir, key)
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &note) != nil {
		return preparedNote{}
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // At worst it is pruned early.
	return note
}

func (n *preparations) write(key string, note preparedNote) error {
	text, err := json.Marshal(note)
	if err := errors.Join(err, os.MkdirAll(n.dir, 0o700)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(n.dir, key), text, 0o600)
}

// prune removes the notes that nothing has read since a time.
func (n *preparations) prune(before time.Time) error {
	entries, err := os.ReadDir(n.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(before) {
			err = errors.Join(err, os.Remove(filepath.Join(n.dir, entry.Name())))
		}
	}
	return err
}

// await gives a context that the next wake for the run ends.
func (n *preparations) await(run string) context.Context {
	n.mu.Lock()
	defer n.mu.Unlock()
	hooks, known := n.running[run]
	if !known {
		hooks.ended, hooks.end = context.WithCancel(context.Background())
		n.running[run] = hooks
	}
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
