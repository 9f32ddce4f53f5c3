// Package backup is the format of a backup: a tar.gz that is laid out as the
// data directory, and ends with a manifest.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/sluice/sluice/internal/datadir"
)

const (
	// format is that of the archive and its manifest. What it holds has formats of its own.
	format       = 1
	manifestName = "backup.json"
	maxManifest  = 16 << 20
)

// Manifest tells of a backup.
type Manifest struct {
	Format int       `json:"format"`
	Taken  time.Time `json:"taken"`
	// Files counts all but the manifest.
	Files int `json:"files"`
	// Notes are what whoever restores it must know.
	Notes []string `json:"notes,omitempty"`
}

// States counts the files that are neither the database nor the data directory's format.
func (m Manifest) States() int { return m.Files - 2 }

// Writer writes a backup, in which all is private to its owner.
type Writer struct {
	zip      *gzip.Writer
	tar      *tar.Writer
	dirs     map[string]bool
	manifest Manifest
}

// NewWriter begins a backup.
func NewWriter(out io.Writer, taken time.Time) *Writer {
	zip, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // The level is valid.
	return &Writer{zip: zip, tar: tar.NewWriter(zip), dirs: map[string]bool{".": true}, manifest: Manifest{Format: format, Taken: taken}}
}

// Add adds a file, named from the data directory.
func (w *Writer) Add(name string, content []byte) error {
	return w.Stream(name, int64(len(content)), bytes.NewReader(content))
}

// Stream is Add for a large file.
func (w *Writer) Stream(name string, size int64, content io.Reader) error {
	if err := w.addDir(path.Dir(name)); err != nil {
		return err
	}
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.manifest.Taken}); err != nil {
		return err
	}
	w.manifest.Files++
	_, err := io.CopyN(w.tar, content, size)
	return err
}

func (w *Writer) addDir(dir string) error {
	if w.dirs[dir] {
		return nil
	}
	if err := w.addDir(path.Dir(dir)); err != nil {
		return err
	}
	w.dirs[dir] = true
	return w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o700, ModTime: w.manifest.Taken})
}

// Finish makes the backup whole. Without it, Check refuses what was written.
func (w *Writer) Finish(notes []string) error {
	if err := w.Add(datadir.FormatFile, datadir.Stamp()); err != nil {
		return err
	}
	w.manifest.Notes = notes
	text, err := json.MarshalIndent(w.manifest, "", "  ")
	if err == nil {
		err = w.Add(manifestName, append(text, '\n'))
	}
	if err != nil {
		return err
	}
	return errors.Join(w.tar.Close(), w.zip.Close())
}

// Check reads a backup to its end, and fails unless it is whole. One that it cannot judge is a datadir.ErrNewer.
func Check(in io.Reader) (Manifest, error) {
	var manifest Manifest
	zip, err := gzip.NewReader(in)
	if err != nil {
		return manifest, err
	}
	archive, files, hasDatabase := tar.NewReader(zip), 0, false
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			if !hasDatabase || manifest.Files != files {
				return manifest, fmt.Errorf("it lacks %s, %s or a file that the latter counts", datadir.Database, manifestName)
			}
			// gzip checks its sum at the very end.
			_, err = io.Copy(io.Discard, zip)
			return manifest, err
		case err != nil:
			return manifest, err
		case header.Name == manifestName:
			err := json.NewDecoder(io.LimitReader(archive, maxManifest)).Decode(&manifest)
			if manifest.Format > format {
				return manifest, fmt.Errorf("it has format %d, which is newer than the %d that this Sluice knows; %w", manifest.Format, format, datadir.ErrNewer)
			}
			if err != nil {
				return manifest, fmt.Errorf("%s: %w", manifestName, err)
			}
		case header.Typeflag == tar.TypeReg:
			files, hasDatabase = files+1, hasDatabase || header.Name == datadir.Database
		}
	}
}
