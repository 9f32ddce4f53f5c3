// Package bundle carries a working directory to another machine, as a gzipped
// tar file of a note and of what differs from the commit.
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
	"path/filepath"
)

const (
	// noteName is that of the first entry, and so the format's version.
	noteName = "sluice-bundle-1.json"
	// goneRecord marks the entry of a file that was deleted.
	goneRecord = "SLUICE.gone"

	maxBytes     = 1 << 30
	maxNoteBytes = 1 << 20
	// entryBytes is what each entry counts for besides its content, which bounds their number.
	entryBytes = 1 << 10
)

// ErrTooLarge means that the files exceed the limit, before compression.
var ErrTooLarge = errors.New("they take more than 1 GiB")

// Entry is a file, a directory or a link to carry, or one to delete.
type Entry struct {
	// Name is from the working directory.
	Name string
	// Info is nil for one to delete.
	Info fs.FileInfo
	// Link, if set, makes the entry a link to that target.
	Link string
}

// Regular reports whether the entry carries a file's content.
func (e Entry) Regular() bool { return e.Link == "" && e.Info != nil && e.Info.Mode().IsRegular() }

func (e Entry) header() *tar.Header {
	h := &tar.Header{Name: e.Name, Typeflag: tar.TypeReg, Format: tar.FormatPAX}
	switch {
	case e.Info == nil:
		h.PAXRecords = map[string]string{goneRecord: "1"}
		return h
	case e.Link != "":
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.Link
	case e.Info.IsDir():
		h.Typeflag = tar.TypeDir
	default:
		h.Size = e.Info.Size()
	}
	h.Mode, h.ModTime = int64(e.Info.Mode().Perm()), e.Info.ModTime()
	return h
}

// CheckSize returns ErrTooLarge for entries that Extract would refuse.
func CheckSize(entries []Entry) error {
	var size int64
	for _, entry := range entries {
		if size += entryBytes + entry.header().Size; size > maxBytes {
			return fmt.Errorf("%w, reached at %s", ErrTooLarge, entry.Name)
		}
	}
	return nil
}

// Write makes file, whole or not at all, from entries of the directory work.
func Write[Note any](ctx context.Context, file string, note Note, work string, entries []Entry) error {
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	out, err := os.OpenFile(file+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	zipped, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // The level is valid.
	archive := tar.NewWriter(zipped)
	if err = archive.WriteHeader(&tar.Header{Name: noteName, Size: int64(len(text)), Mode: 0o600}); err == nil {
		_, err = archive.Write(text)
	}
	for _, entry := range entries {
		if err == nil {
			err = errors.Join(context.Cause(ctx), add(archive, work, entry))
		}
	}
	if err == nil {
		err = errors.Join(archive.Close(), zipped.Close(), out.Sync())
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), file)
}

func add(archive *tar.Writer, work string, entry Entry) error {
	header := entry.header()
	if _, _, err := place(header); err != nil {
		return err
	}
	if err := archive.WriteHeader(header); err != nil || !entry.Regular() {
		return err
	}
	content, err := os.Open(filepath.Join(work, entry.Name))
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.CopyN(archive, content, header.Size); err != nil {
		return fmt.Errorf("reading %s: %w", entry.Name, err)
	}
	return nil
}
