package vault

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
)

const (
	// chunkSize is the most that one row holds, and the size of the blocks that are read.
	chunkSize    = 512 << 10
	cachedBlocks = 4
)

// errReplaced means that a file was replaced or removed after it was opened.
var errReplaced = errors.New("it was replaced or removed while it was read; try again")

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// file is one generation of a name. Its chunks never change, but more may follow them.
type file struct {
	id, size   int64
	generation []byte
	key        fileKey
}

const selectFile = `SELECT id, generation, size, tag FROM files WHERE name = $1`

func (v *Vault) scanFile(name string, row pgx.Row) (file, error) {
	var f file
	var tag []byte
	if err := row.Scan(&f.id, &f.generation, &f.size, &tag); errors.Is(err, pgx.ErrNoRows) {
		return f, fs.ErrNotExist
	} else if err != nil {
		return f, err
	}
	f.key = v.keyOf(name, f.generation)
	return f, f.key.checkSize(f.size, tag)
}

// Open implements executor.Depot.
func (v *Vault) Open(ctx context.Context, name string) (*io.SectionReader, error) {
	f, err := v.scanFile(name, v.db.QueryRow(ctx, selectFile, name))
	if err != nil {
		return nil, during("opening", name, err)
	}
	blocks, err := lru.New[int64, []byte](cachedBlocks)
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(&blockReader{size: f.size, cache: blocks, fetch: func(from, to int64) ([]byte, error) {
		block, err := f.read(ctx, v.db, from, to)
		return block, during("reading", name, err)
	}}, 0, f.size), nil
}

// read gives the bytes from one offset up to another, with one query however many chunks hold them.
func (f file) read(ctx context.Context, db querier, from, to int64) ([]byte, error) {
	rows, _ := db.Query(ctx, `
		SELECT start, sealed FROM file_chunks
		WHERE file = $1 AND start < $4
			AND start >= (SELECT max(start) FROM file_chunks WHERE file = $1 AND start <= $3)
			AND EXISTS (SELECT FROM files WHERE id = $1 AND generation = $2)
		ORDER BY start`, f.id, f.generation, from, to) // The rows carry the error.
	content := make([]byte, 0, to-from)
	var start int64
	var sealed []byte
	_, err := pgx.ForEachRow(rows, []any{&start, &sealed}, func() error {
		plain, err := f.key.openChunk(start, sealed)
		next, end := from+int64(len(content)), start+int64(len(plain))
		if err != nil || start > next || end <= next {
			return errDamaged
		}
		content = append(content, plain[next-start:min(end, to)-start]...)
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case int64(len(content)) < to-from:
		return nil, f.explainMissing(ctx, db)
	}
	return content, nil
}

func (f file) explainMissing(ctx context.Context, db querier) error {
	var generation []byte
	err := db.QueryRow(ctx, `SELECT generation FROM files WHERE id = $1`, f.id).Scan(&generation)
	switch {
	case err != nil && !errors.Is(err, pgx.ErrNoRows):
		return err
	case bytes.Equal(generation, f.generation):
		return errDamaged
	}
	return errReplaced
}

// blockReader fetches aligned blocks, so that small reads in either direction cost few queries.
type blockReader struct {
	size  int64
	cache *lru.Cache[int64, []byte]
	fetch func(from, to int64) ([]byte, error)
}

func (r *blockReader) ReadAt(into []byte, offset int64) (n int, err error) {
	for n < len(into) {
		at := offset + int64(n)
		if at >= r.size {
			return n, io.EOF
		}
		start := at - at%chunkSize
		block, ok := r.cache.Get(start)
		if !ok {
			if block, err = r.fetch(start, min(start+chunkSize, r.size)); err != nil {
				return n, err
			}
			r.cache.Add(start, block)
		}
		n += copy(into[n:], block[at-start:])
	}
	return n, nil
}
