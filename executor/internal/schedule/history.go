package schedule

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
)

const (
	// maxEntries bounds the stacks that are remembered, and the repositories.
	maxEntries = 5000
	recentRuns = 8
	// unknownMemory is about what a small stack takes with a large provider and no relay.
	unknownMemory = 600e6
)

// usage is what a run took.
type usage struct {
	// Memory is the peak, in bytes.
	Memory int64 `json:"memory"`
	// BusyShare is the part of its time in which the run wanted a core.
	BusyShare float64 `json:"busy_share"`
	// Cold marks one of a repository's first runs, which also fill the caches.
	Cold bool `json:"cold,omitempty"`
}

type entry struct {
	Runs    []usage   `json:"runs"`
	Updated time.Time `json:"updated"`
}

type entries map[string]entry

type records struct {
	Stacks entries `json:"stacks,omitempty"`
	Repos  entries `json:"repos,omitempty"`
}

// History remembers what runs used. It is safe for concurrent use.
type History struct {
	path string

	mu      sync.Mutex
	records records
	changed bool

	// saving keeps an older copy from replacing a newer one.
	saving sync.Mutex
	saved  time.Time
}

// LoadHistory reads the file at path, if there is one. With an error it returns an empty History.
func LoadHistory(path string) (*History, error) {
	h := &History{path: path, records: records{Stacks: entries{}, Repos: entries{}}}
	stored, err := disk.ReadJSON[records](path)
	if err == nil {
		maps.Copy(h.records.Stacks, stored.Stacks)
		maps.Copy(h.records.Repos, stored.Repos)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return h, err
	}
	return h, nil
}

// Save writes what has changed, unless it last did so within the given time.
func (h *History) Save(unlessWithin time.Duration) error {
	h.saving.Lock()
	defer h.saving.Unlock()
	h.mu.Lock()
	if !h.changed || time.Since(h.saved) < unlessWithin {
		h.mu.Unlock()
		return nil
	}
	content, err := json.Marshal(h.records)
	h.changed, h.saved = false, time.Now()
	h.mu.Unlock()
	if err != nil {
		return err
	}
	return disk.WriteFile(h.path, content)
}

func (r Request) stackKey() string { return r.Repo + " " + r.Stack }

func (h *History) knows(repo string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.records.Repos[repo].Runs) > 0
}

// expect goes by the stack's last run, or else by the largest of its repository's recent ones.
func (h *History) expect(request Request) usage {
	h.mu.Lock()
	defer h.mu.Unlock()
	runs := h.records.Stacks[request.stackKey()].Runs
	if len(runs) == 0 {
		runs = h.records.Repos[request.Repo].Runs
	}
	if len(runs) == 0 {
		return usage{Memory: unknownMemory, BusyShare: 1}
	}
	var expected usage
	for _, run := range runs {
		expected.Memory = max(expected.Memory, run.Memory)
		expected.BusyShare += run.BusyShare / float64(len(runs))
	}
	return expected
}

func (h *History) record(request Request, used usage, typical bool) {
	if !typical {
		expected := h.expect(request)
		if used.Memory <= expected.Memory {
			return
		}
		used.BusyShare = expected.BusyShare
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changed = true
	h.records.Stacks.add(request.stackKey(), used, 1)
	if typical {
		h.records.Repos.add(request.Repo, used, recentRuns)
	}
}

// add keeps the key's latest runs, cold ones only until a warm one comes, and
// forgets the oldest tenth of the keys when there are too many.
func (e entries) add(key string, used usage, keep int) {
	runs := append(slices.Clone(e[key].Runs), used)
	if !used.Cold {
		runs = slices.DeleteFunc(runs, func(run usage) bool { return run.Cold })
	}
	e[key] = entry{Runs: runs[max(0, len(runs)-keep):], Updated: time.Now().UTC()}
	if len(e) > maxEntries {
		byAge := slices.SortedFunc(maps.Keys(e), func(a, b string) int { return e[a].Updated.Compare(e[b].Updated) })
		for _, old := range byAge[:len(e)-maxEntries*9/10] {
			delete(e, old)
		}
	}
}
