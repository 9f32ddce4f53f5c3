package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
)

// readTries allows for a file that is replaced while it is read.
const readTries = 5

// takeBlob hands a file to take, which may be called again. Only the blob store's word
// on opening a file makes it missing: no other failure may pass for an empty state.
func takeBlob(ctx context.Context, blobs BlobStore, name string, take func(io.Reader) (int64, error)) (found bool, err error) {
	for range readTries {
		var file *io.SectionReader
		if file, err = blobs.Open(ctx, name); errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			break
		}
		var size int64
		if size, err = take(file); err == nil && size == file.Size() {
			return true, nil
		} else if err == nil {
			err = io.ErrUnexpectedEOF
		}
	}
	return false, fmt.Errorf("reading %s from the database: %w", name, err)
}

func readBlob(ctx context.Context, blobs BlobStore, name string) (text []byte, found bool, err error) {
	var content bytes.Buffer
	found, err = takeBlob(ctx, blobs, name, func(file io.Reader) (int64, error) {
		content.Reset()
		return content.ReadFrom(file)
	})
	if !found {
		return nil, false, err
	}
	return content.Bytes(), true, nil
}

// download leaves no file at path if the blob store has none.
func download(ctx context.Context, blobs BlobStore, name, path string) error {
	found, err := takeBlob(ctx, blobs, name, func(from io.Reader) (int64, error) {
		if err := disk.MakeDir(filepath.Dir(path)); err != nil {
			return 0, err
		}
		to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return 0, err
		}
		size, err := io.Copy(to, from)
		return size, errors.Join(err, to.Close())
	})
	if !found {
		return errors.Join(err, os.RemoveAll(path))
	}
	return nil
}

// upload does nothing if there is no file at path.
func upload(ctx context.Context, blobs BlobStore, name, path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return blobs.Put(ctx, name, file)
}

// filesUnder gives the names, from root, of the regular files in its directory dir.
func filesUnder(root, dir string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(root), dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return names, err
}
