package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
)

func measure(dir string) (record, error) {
	var found record
	shape, modes := sha256.New(), sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		fmt.Fprintln(modes, info.Mode()&(fs.ModeType|0o500))
		found.Bytes += info.Size()
		_, err = fmt.Fprintf(shape, "%q %d %d\n", strings.TrimPrefix(path, dir), info.Size(), info.ModTime().UnixNano())
		return err
	})
	found.Shape, found.Modes = hex.EncodeToString(shape.Sum(nil)), hex.EncodeToString(modes.Sum(nil))
	return found, err
}

// syncTree flushes the large files, which are the programs. A small file that
// a power cut loses shows in the entry's shape.
func syncTree(dir string) error {
	const large = 1 << 20
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() < large {
			return err
		}
		return disk.Sync(path)
	})
}
