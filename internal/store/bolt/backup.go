package bolt

import (
	"context"
	"errors"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/internal/store"
)

// Backup implements store.Copier.
func (s *Store) Backup(ctx context.Context, path string, amend func(store.Tx)) error {
	if err := s.db.View(func(raw *bbolt.Tx) error { return raw.CopyFile(path, 0o600) }); err != nil {
		return err
	}
	copied, err := Open(path)
	if err != nil {
		return err
	}
	err = copied.Update(ctx, func(t store.Tx) {
		t.(*tx).deleteSessions(func(store.Session) bool { return true })
		amend(t)
	})
	return errors.Join(err, copied.Close())
}
