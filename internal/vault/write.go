package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/jackc/pgx/v5"
)

// errNoFit means that an Append would leave a gap, or contradicts what the file holds.
var errNoFit = errors.New("the data does not continue the file")

const insertChunk = `INSERT INTO file_chunks (file, start, sealed) VALUES ($1, $2, $3)`

// Put implements executor.Depot. It reads content from its start.
func (v *Vault) Put(ctx context.Context, name string, content io.ReadSeeker) error {
	return v.change(ctx, "writing", name, func(tx pgx.Tx) error { return v.put(ctx, tx, name, content) })
}

func (v *Vault) put(ctx context.Context, tx pgx.Tx, name string, content io.ReadSeeker) error {
	size, err := content.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = content.Seek(0, io.SeekStart)
	}
	if err != nil {
		return err
	}
	generation := newSalt()
	key := v.keyOf(name, generation)
	var id int64
	if err := tx.QueryRow(ctx, `
		INSERT INTO files (name, generation, size, tag) VALUES ($1, $2, $3, $4)
		ON CONFLICT (name) DO UPDATE SET generation = $2, size = $3, tag = $4, written = now()
		RETURNING id`, name, generation, size, key.sizeTag(size)).Scan(&id); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `DELETE FROM file_chunks WHERE file = $1`, id); err != nil {
		return err
	}
	buffer := make([]byte, min(size, chunkSize))
	for start := int64(0); start < size; start += chunkSize {
		plain := buffer[:min(size-start, chunkSize)]
		if _, err := io.ReadFull(content, plain); err != nil {
			return fmt.Errorf("reading the content: %w", err)
		}
		if _, err := tx.Exec(ctx, insertChunk, id, start, key.sealChunk(start, plain)); err != nil {
			return err
		}
	}
	return nil
}

// Append implements executor.Depot. What the file already has of the data is
// compared, and the rest is added.
func (v *Vault) Append(ctx context.Context, name string, offset int64, data []byte) error {
	if offset == 0 {
		return v.Put(ctx, name, bytes.NewReader(data))
	}
	return v.change(ctx, "appending to", name, func(tx pgx.Tx) error {
		f, err := v.scanFile(name, tx.QueryRow(ctx, selectFile+` FOR NO KEY UPDATE`, name))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %w", errNoFit, err)
		} else if err != nil {
			return err
		}
		rest, err := f.unwritten(ctx, tx, offset, data)
		if err != nil || len(rest) == 0 {
			return err
		}
		var batch pgx.Batch
		for plain := range slices.Chunk(rest, chunkSize) {
			batch.Queue(insertChunk, f.id, f.size, f.key.sealChunk(f.size, plain))
			f.size += int64(len(plain))
		}
		batch.Queue(`UPDATE files SET size = $2, tag = $3, written = now() WHERE id = $1`, f.id, f.size, f.key.sizeTag(f.size))
		return tx.SendBatch(ctx, &batch).Close()
	})
}

// unwritten gives the part of the data that lies beyond the file's end.
func (f file) unwritten(ctx context.Context, tx pgx.Tx, offset int64, data []byte) ([]byte, error) {
	if offset < 0 || offset > f.size {
		return nil, fmt.Errorf("%w: it is for offset %d, and the file has %d bytes", errNoFit, offset, f.size)
	}
	overlap := min(f.size-offset, int64(len(data)))
	if overlap == 0 {
		return data, nil
	}
	written, err := f.read(ctx, tx, offset, offset+overlap)
	if err == nil && !bytes.HasPrefix(data, written) {
		err = fmt.Errorf("%w: other data is at offset %d", errNoFit, offset)
	}
	return data[overlap:], err
}
