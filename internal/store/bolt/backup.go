package bolt

import (
	"context"
	"errors"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/internal/store"
)

// Backup implements store.Copier.
func (s *Store) Backup(ctx context.Context, path string, amend func(store.Tx)) error {
	if err := s.db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(path, 0o600) }); err != nil {
		return err
	}
	copied, err := Open(path)
	if err != nil {
		return err
	}
	return errors.Join(copied.Update(ctx, amend), copied.Close())
}
