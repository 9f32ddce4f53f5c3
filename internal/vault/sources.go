package vault

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/runspec"
)

var commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)

// Sources takes commits to the workers, which have no token for the forge.
type Sources struct{ vault *Vault }

// NewSources gives the commits in a vault.
func NewSources(v *Vault) *Sources { return &Sources{vault: v} }

func packName(source runspec.Source) string {
	return "sources/" + url.QueryEscape(source.Repo) + "/" + source.Commit
}

func checkCommit(commit string) error {
	if !commitID.MatchString(commit) {
		return fmt.Errorf("%q is not a commit's full id", commit)
	}
	return nil
}

// Publish makes a commit available, and keeps it until owner, unless that is
// empty, is released. An owner may keep many commits. The mirror is read only if
// the commit is not there yet; if it lacks it too, the error is git.ErrNoSuchCommit.
func (s *Sources) Publish(ctx context.Context, repo string, mirror *git.Repo, owner, commit string) error {
	if err := checkCommit(commit); err != nil {
		return err
	}
	name := packName(runspec.Source{Repo: repo, Commit: commit})
	var found bool
	err := s.vault.write(ctx, func(tx pgx.Tx) (err error) {
		found, err = claim(ctx, tx, name, owner)
		return err
	})
	if err == nil && !found {
		err = s.upload(ctx, name, repo, mirror, owner, commit)
	}
	return during("storing", "commit "+commit[:12], err)
}

func claim(ctx context.Context, tx pgx.Tx, name, owner string) (found bool, err error) {
	claimed, err := tx.Exec(ctx, `
		UPDATE sources SET published = now(),
			owners = CASE WHEN $2::text = '' OR $2 = ANY (owners) THEN owners ELSE array_append(owners, $2) END
		WHERE name = $1`, name, owner)
	return claimed.RowsAffected() > 0, err
}

// upload packs to a file first, so that no transaction waits for git.
func (s *Sources) upload(ctx context.Context, name, repo string, mirror *git.Repo, owner, commit string) error {
	pack, err := os.CreateTemp("", "sluice-pack-")
	if err != nil {
		return err
	}
	defer pack.Close()
	if err := os.Remove(pack.Name()); err != nil {
		return err
	}
	if err := mirror.Pack(ctx, commit, pack); err != nil {
		return err
	}
	return s.vault.write(ctx, func(tx pgx.Tx) error {
		// Whether it is added or found, the row is locked from here on.
		if _, err := tx.Exec(ctx, `INSERT INTO sources (name, repo) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET published = now()`, name, repo); err != nil {
			return err
		}
		if _, err := claim(ctx, tx, name, owner); err != nil {
			return err
		}
		// A worker may be reading what another replica has just stored.
		var stored bool
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM files WHERE name = $1)`, name).Scan(&stored); err != nil || stored {
			return err
		}
		return s.vault.put(ctx, tx, name, pack)
	})
}

// Release drops what Publish kept for owner, if anything.
func (s *Sources) Release(ctx context.Context, repo, owner string) error {
	return during("releasing", "the commits of "+repo, s.vault.write(ctx, func(tx pgx.Tx) error {
		// Owners share commits, and locking in one order keeps them from a deadlock.
		_, err := tx.Exec(ctx, `
			UPDATE sources SET owners = array_remove(owners, $2::text)
			WHERE name IN (SELECT name FROM sources WHERE repo = $1 AND $2 = ANY (owners) ORDER BY name FOR UPDATE)`, repo, owner)
		return err
	}))
}

// Prune removes the commits that have no owner, were last published before a time, and are not in use.
func (s *Sources) Prune(ctx context.Context, before time.Time, inUse []runspec.Source) error {
	spared := make([]string, len(inUse))
	for i, source := range inUse {
		spared[i] = packName(source)
	}
	return during("pruning", "commits", s.vault.write(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			WITH pruned AS (
				DELETE FROM sources WHERE name IN (
					SELECT name FROM sources WHERE owners = '{}' AND published < $1 AND name <> ALL ($2) FOR UPDATE SKIP LOCKED)
				RETURNING name)
			DELETE FROM files WHERE name IN (SELECT name FROM pruned)`, before, spared)
		return err
	}))
}
