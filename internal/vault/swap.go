package vault

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

// Former is what became of the file that Swap found.
type Former int

// The cases.
const (
	Absent Former = iota
	Saved
	// Unreadable means that it was damaged, so its rows were set aside as they are.
	Unreadable
)

// Swap replaces one file, or with nil content removes it. In the same
// transaction it saves what was there, which must fit in memory, as backup.
func (v *Vault) Swap(ctx context.Context, name string, content io.ReadSeeker, backup string) (former Former, err error) {
	err = v.change(ctx, "replacing", name, func(tx pgx.Tx) error {
		if former, err = v.setAside(ctx, tx, name, backup); err != nil || content == nil {
			return err
		}
		return v.put(ctx, tx, name, content)
	})
	return former, err
}

func (v *Vault) setAside(ctx context.Context, tx pgx.Tx, name, backup string) (Former, error) {
	var content []byte
	f, err := v.scanFile(name, tx.QueryRow(ctx, selectFile+` FOR UPDATE`, name))
	if err == nil {
		content, err = f.read(ctx, tx, 0, f.size)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Absent, nil
	case errors.Is(err, errDamaged):
		_, err = tx.Exec(ctx, `UPDATE files SET name = $2 WHERE id = $1`, f.id, backup)
		return Unreadable, err
	case err != nil:
		return Absent, err
	}
	if _, err := tx.Exec(ctx, `DELETE FROM files WHERE id = $1`, f.id); err != nil {
		return Absent, err
	}
	return Saved, v.put(ctx, tx, backup, bytes.NewReader(content))
}
