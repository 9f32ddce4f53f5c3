package executor

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/tether"
	"github.com/sluice/sluice/internal/runspec"
)

const (
	backupsDir = "backups"
	// placeMark stands in the blob store for the directory of a workspace that has no state yet.
	placeMark = "workspace"
)

// cargo moves one run's files between its directories and the blob store. It is safe for concurrent use.
type cargo struct {
	blobs BlobStore
	spec  runspec.Spec
	dir   rundir.Dir

	log, progress, journal tail

	mu sync.Mutex
	// shipped is what the blob store has, by name.
	shipped map[string]revision
	// states are the kept states that were fetched, and places the workspaces that the blob store has.
	states []string
	places map[string]bool
}

// revision tells one content of a file from another: cheaply, or for certain.
type revision struct {
	size     int64
	modified time.Time
	sum      [sha256.Size]byte
}

// parcel is a file that the blob store lacks.
type parcel struct {
	name     string
	content  []byte
	revision revision
}

func (c *cargo) keptPath(name string) string { return filepath.Join(c.dir.Kept(), name) }

func (c *cargo) answer(ctx context.Context, request tether.Request) error {
	switch request.Kind {
	case tether.StoreJournal:
		return c.shipJournal(ctx)
	case tether.StoreAll:
		return c.ship(ctx, true)
	case tether.FetchState:
		return c.fetchState(ctx, request.Name)
	}
	return fmt.Errorf("the worker does not know the request %q", request.Kind)
}

func (c *cargo) shipJournal(ctx context.Context) error {
	return c.journal.ship(ctx, c.blobs, c.dir, rundir.Dir.Journal, wholeLines)
}

func (c *cargo) shipViews(ctx context.Context) error {
	return errors.Join(c.log.ship(ctx, c.blobs, c.dir, rundir.Dir.Log, nil), c.progress.ship(ctx, c.blobs, c.dir, rundir.Dir.Progress, nil))
}

// shipChanged goes by the files' times, and so may miss a change until the next.
func (c *cargo) shipChanged(ctx context.Context) error { return c.ship(ctx, false) }

// ship stores all that must outlive the machine. Files are read in the opposite order
// to that in which they are stored, so that the blob store never has one without those that
// were written before it, such as a state without the journal that explains it.
func (c *cargo) ship(ctx context.Context, thorough bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	parcels, err := c.gather(thorough)
	if err := cmp.Or(err, c.shipJournal(ctx)); err != nil {
		return err
	}
	for _, p := range slices.Backward(parcels) {
		if before, known := c.shipped[p.name]; !known || before.sum != p.revision.sum {
			// A failure may have stored it all the same.
			delete(c.shipped, p.name)
			if err := c.blobs.Put(ctx, p.name, bytes.NewReader(p.content)); err != nil {
				return fmt.Errorf("storing %s in the database: %w", p.name, err)
			}
		}
		c.shipped[p.name] = p.revision
	}
	for _, state := range c.states {
		if place := path.Dir(state); !c.places[place] && disk.Exists(c.keptPath(place)) {
			if err := c.blobs.Put(ctx, path.Join(place, placeMark), bytes.NewReader(nil)); err != nil {
				return err
			}
			c.places[place] = true
		}
	}
	return nil
}

// gather reads the files that may have changed, the last to be written first.
func (c *cargo) gather(thorough bool) (parcels []parcel, err error) {
	if !c.spec.Op.ChangesState() || validateSpec(c.spec) != nil {
		return nil, nil
	}
	add := func(name, path string, fit func(*parcel) bool) {
		p, readErr := c.read(name, path, thorough)
		if err = cmp.Or(err, readErr); p != nil && (fit == nil || fit(p)) {
			parcels = append(parcels, *p)
		}
	}
	if c.spec.Op == runspec.Recover {
		apply := c.dir.Beside(c.spec.ApplyID)
		add(apply.Named().Recovery(), apply.Recovery(), nil)
	}
	for _, state := range c.states {
		add(state, c.keptPath(state), wholeState)
		add(state+localstate.PreviousSuffix, c.keptPath(state+localstate.PreviousSuffix), wholeState)
	}
	backups, listErr := filesUnder(c.dir.Kept(), backupsDir)
	for _, name := range backups {
		// Each is renamed into place from a hidden file.
		if !strings.HasPrefix(path.Base(name), ".") || strings.HasSuffix(name, ".tfstate") {
			add(name, c.keptPath(name), nil)
		}
	}
	if plan := c.dir.Beside(c.spec.PlanID); c.spec.Op == runspec.Apply {
		named := plan.Named()
		add(named.SavedErroredState(), plan.ErroredState(), func(p *parcel) bool {
			_, replaces := c.shipped[p.name]
			return !replaces || wholeState(p)
		})
		add(named.ScriptedApply(), plan.ScriptedApply(), nil)
		add(named.SpentMark(), plan.SpentMark(), func(p *parcel) bool {
			p.content = []byte(c.spec.ID)
			return true
		})
	}
	return parcels, cmp.Or(err, listErr)
}

// wholeState refuses a state that an engine is rewriting in place, or was when it was killed.
func wholeState(p *parcel) bool {
	_, err := localstate.Parse(p.content)
	return err == nil && len(bytes.TrimSpace(p.content)) > 0
}

// read gives nil for a file that is missing or, unless thorough, seems not to have changed.
func (c *cargo) read(name, path string, thorough bool) (*parcel, error) {
	file, err := c.open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	if before := c.shipped[name]; !thorough && before.size == info.Size() && before.modified.Equal(info.ModTime()) {
		return nil, nil
	}
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return &parcel{name, content, revision{info.Size(), info.ModTime(), sha256.Sum256(content)}}, nil
}

// open follows no link out of a working directory, since the worker is not contained.
func (c *cargo) open(path string) (*os.File, error) {
	work := c.dir.Beside(c.spec.PlanID).Work()
	name, inWork := strings.CutPrefix(path, work+"/")
	if !inWork {
		return os.Open(path)
	}
	root, err := os.OpenRoot(work)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if _, bySystem := errors.AsType[syscall.Errno](err); err != nil && !bySystem {
		return nil, fs.ErrNotExist
	}
	return file, err
}
