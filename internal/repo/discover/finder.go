// Package discover finds the stacks of a commit, and the files that each depends on.
package discover

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/hclsafe"
	"github.com/sluice/sluice/internal/repo/terragrunt"
)

const (
	cachedBlobs = 200_000
	batchSize   = 32 << 20
)

// Finder reads commits. It remembers what it learnt from each blob, so a push
// costs only the files that changed. It is safe for concurrent use.
type Finder struct {
	parsed *lru.Cache[blobKey, *facts]
	units  *terragrunt.Reader
	env    Environment
}

// NewFinder returns a Finder with an empty cache, for runs that get no variables.
func NewFinder() *Finder { return NewFinderIn(Environment{}) }

// NewFinderIn is NewFinder for runs that get env.
func NewFinderIn(env Environment) *Finder {
	// New fails only for a size below one.
	parsed, _ := lru.New[blobKey, *facts](cachedBlobs)
	return &Finder{parsed: parsed, units: terragrunt.NewReader(env.featureFlags()...), env: env}
}

// blobKey is a blob and the way to read it.
type blobKey struct {
	id     string
	format format
}

// request is a file to be read in some format.
type request struct {
	file   git.File
	format format
}

func (r request) key() blobKey { return blobKey{r.file.ID, r.format} }

// read returns the facts of each requested file.
func (f *Finder) read(ctx context.Context, repo *git.Repo, requests []request) (map[blobKey]*facts, error) {
	known := make(map[blobKey]*facts, len(requests))
	var batch []request
	var size int64
	for i, r := range requests {
		if _, seen := known[r.key()]; !seen {
			cached, ok := f.parsed.Get(r.key())
			known[r.key()] = cached
			if r.file.Size > hclsafe.MaxFileSize {
				known[r.key()] = &facts{fault: hclsafe.TooLarge()}
			} else if !ok {
				batch, size = append(batch, r), size+r.file.Size
			}
		}
		if size >= batchSize || i == len(requests)-1 {
			if err := f.parseBatch(ctx, repo, batch, known); err != nil {
				return nil, err
			}
			batch, size = nil, 0
		}
	}
	return known, nil
}

func (f *Finder) parseBatch(ctx context.Context, repo *git.Repo, batch []request, into map[blobKey]*facts) error {
	if len(batch) == 0 {
		return nil
	}
	ids := make([]string, len(batch))
	for i, r := range batch {
		ids[i] = r.file.ID
	}
	blobs, err := repo.Blobs(ctx, ids...)
	if err != nil {
		return err
	}
	results := make([]*facts, len(batch))
	if err := inParallel(ctx, len(batch), func(i int) { results[i] = parse(blobs[i], batch[i].format) }); err != nil {
		return err
	}
	for i, r := range batch {
		into[r.key()] = results[i]
		f.parsed.Add(r.key(), results[i])
	}
	return nil
}

// inParallel calls work for each index below n, on every processor. It uses
// few goroutines, since each would have to grow its stack for the parser anew.
func inParallel(ctx context.Context, n int, work func(i int)) error {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	workers.Wait()
	return ctx.Err()
}
