package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
)

// The lease waits out an outage, so these tries are for any other failure.
const (
	storeTries = 3
	storePause = time.Second
)

// store leaves all of a run that has ended in the blob store, and then its result.
func (c *cargo) store(ctx context.Context, result runspec.Result) error {
	for try := 1; ; try++ {
		err := c.storeOnce(ctx, result)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case try == storeTries || errors.Is(err, ErrLeaseLost):
			return fmt.Errorf("storing the run's files: %w", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(storePause):
		}
	}
}

func (c *cargo) storeOnce(ctx context.Context, result runspec.Result) error {
	if c.spec.Op == runspec.Apply && validateSpec(c.spec) == nil {
		if err := rescueScripted(c.dir.Beside(c.spec.PlanID), c.dir); err != nil {
			return err
		}
	}
	if err := c.ship(ctx, true); err != nil {
		return err
	}
	named := c.dir.Named()
	for _, file := range []func(rundir.Dir) string{rundir.Dir.Changes, rundir.Dir.Bundle, rundir.Dir.Generated} {
		if err := upload(ctx, c.blobs, file(named), file(c.dir)); err != nil {
			return err
		}
	}
	// What is only looked at must not cost an apply its result.
	if err := c.shipViews(ctx); err != nil {
		result.Warnings = append(result.Warnings, "The log is incomplete, because it could not be stored.")
	}
	text, err := json.Marshal(storedResult{Version: runspec.Version, Result: result})
	if err != nil {
		return err
	}
	return c.blobs.Put(ctx, named.Result(), bytes.NewReader(text))
}

// rescueScripted copies to an apply's backups the states that its run steps may have left, if they did not end in order.
func rescueScripted(plan, apply rundir.Dir) error {
	if !disk.Exists(plan.ScriptedApply()) {
		return nil
	}
	_, err := keepStateFiles(plan, apply.Kept(), apply.ID(), nil)
	return err
}

// tail ships a file that only grows.
type tail struct {
	mu   sync.Mutex
	sent int64
	// pending is repeated as it is after a failure, which may have stored it all the same.
	pending []byte
}

// rewind is for a file that is begun anew.
func (t *tail) rewind() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent, t.pending = 0, nil
}

// wholeLines leaves out half a line, which a journal's writer may take back.
func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

// ship returns once the blob store has all that the file had, or as much as trim leaves of that.
func (t *tail) ship(ctx context.Context, blobs BlobStore, dir rundir.Dir, file func(rundir.Dir) string, trim func([]byte) []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	send := func() error {
		if len(t.pending) == 0 {
			return nil
		}
		err := blobs.Append(ctx, file(dir.Named()), t.sent, t.pending)
		if err == nil {
			t.sent, t.pending = t.sent+int64(len(t.pending)), nil
		}
		return err
	}
	if err := send(); err != nil {
		return err
	}
	grown, err := readFrom(file(dir), t.sent)
	if err != nil {
		return err
	}
	if t.pending = grown; trim != nil {
		t.pending = trim(grown)
	}
	return send()
}

// readFrom gives nothing for a file that is missing.
func readFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}
