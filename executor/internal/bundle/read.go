package bundle

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Reader is a bundle whose note has been read.
type Reader struct {
	file    *os.File
	zipped  io.Reader
	archive *tar.Reader
}

// Open reads a bundle's note. The error is fs.ErrNotExist if there is no such file.
func Open[Note any](file string) (r *Reader, note Note, err error) {
	in, err := os.Open(file)
	if err != nil {
		return nil, note, err
	}
	defer func() {
		if err != nil {
			_ = in.Close() // It was only read.
		}
	}()
	zipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, note, err
	}
	// Headers have room of their own, which no entry's size shows.
	r = &Reader{file: in, zipped: io.LimitReader(zipped, 2*maxBytes)}
	r.archive = tar.NewReader(r.zipped)
	switch header, err := r.archive.Next(); {
	case err != nil:
		return nil, note, err
	case header.Name != noteName || header.Size > maxNoteBytes:
		return nil, note, errors.New("it is in the format of another version of Sluice")
	}
	return r, note, json.NewDecoder(r.archive).Decode(&note)
}

// Close ends the reading.
func (r *Reader) Close() { _ = r.file.Close() }

// Placement says where entries go on this machine.
type Placement struct {
	// Name returns an entry's name here, or an error if it may not be written.
	Name func(string) (string, error)
	// Link returns a link's target here.
	Link func(string) string
}

// Extract lays the entries over the directory work. A bundle is made beside
// untrusted code, so no entry gets out of its own top directory, by name or by link.
func (r *Reader) Extract(ctx context.Context, work string, placement Placement) error {
	root, err := os.OpenRoot(work)
	if err != nil {
		return err
	}
	defer root.Close()
	for size := int64(0); ctx.Err() == nil; {
		header, err := r.archive.Next()
		if errors.Is(err, io.EOF) {
			// The checksum is at the end.
			_, err = io.Copy(io.Discard, r.zipped)
			return err
		}
		if err != nil {
			return err
		}
		if size += entryBytes + min(header.Size, maxBytes); size > maxBytes {
			return ErrTooLarge
		}
		if _, _, err := place(header); err != nil {
			return err
		}
		if header.Name, err = placement.Name(header.Name); err != nil {
			return err
		}
		header.Linkname = placement.Link(header.Linkname)
		if err := extract(root, header, r.archive); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// place splits an entry's name into its top directory and the rest.
func place(header *tar.Header) (top, name string, err error) {
	if !fs.ValidPath(strings.ToValidUTF8(header.Name, "?")) || header.Name == "." {
		return "", "", fmt.Errorf("the name %q leads outside the working directory", header.Name)
	}
	top, name, nested := strings.Cut(header.Name, "/")
	switch {
	case nested:
		return top, name, nil
	case header.Typeflag == tar.TypeSymlink:
		return "", "", fmt.Errorf("%q is a link beside the checkout", header.Name)
	}
	return ".", top, nil
}

func extract(work *os.Root, header *tar.Header, content io.Reader) error {
	top, name, err := place(header)
	if err != nil {
		return err
	}
	root, err := work.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	mode := fs.FileMode(header.Mode & 0o777)
	if present, err := root.Lstat(name); err != nil || !present.IsDir() || header.Typeflag != tar.TypeDir {
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o777), root.RemoveAll(name)); err != nil {
			return err
		}
	}
	switch {
	case header.PAXRecords[goneRecord] != "":
		return nil
	case header.Typeflag == tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case header.Typeflag == tar.TypeDir:
		// Its entries are yet to be written.
		return errors.Join(root.MkdirAll(name, 0o700), root.Chmod(name, mode|0o700))
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("%q is neither a file, a directory nor a link", header.Name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
}
