package git

import (
	"context"
	"encoding/hex"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Collect drops what Keep did for the owners that are through, and packs the
// mirror if it has loose objects. Objects that nothing leads to go if they were
// last written before a time, which must spare those that a caller has yet to Keep.
// Fetch and Keep wait meanwhile, so through cannot be outdated by either.
func (r *Repo) Collect(ctx context.Context, before time.Time, through func(owner string) bool) error {
	return r.writeRefs(ctx, func(lock *os.File) error {
		owners, err := r.owners(ctx)
		if err != nil {
			return err
		}
		for _, owner := range owners {
			if through(owner) {
				if err := r.forget(ctx, owner, lock); err != nil {
					return err
				}
			}
		}
		if err := r.forgetFetched(before); err != nil {
			return err
		}
		if loose, err := fs.Glob(os.DirFS(r.dir), "objects/??/*"); err != nil || len(loose) == 0 {
			return err
		}
		// --force overrides the note of a gc that was killed.
		_, err = r.run(ctx, invocation{args: []string{"gc", "--quiet", "--force", "--prune=" + before.UTC().Format(time.RFC3339)}, lock: lock})
		return err
	})
}

func (r *Repo) owners(ctx context.Context) ([]string, error) {
	refs, err := r.text(ctx, "for-each-ref", "--format=%(refname)", keptPrefix+"*/*")
	var owners []string
	for ref := range strings.FieldsSeq(refs) {
		name, _, _ := strings.Cut(strings.TrimPrefix(ref, keptPrefix), "/")
		if owner, err := hex.DecodeString(name); err == nil {
			owners = append(owners, string(owner))
		}
	}
	return slices.Compact(owners), err
}
