// Package wipe removes directories that Sluice or an engine has made read-only.
package wipe

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Dir is os.RemoveAll that also gets past read-only directories.
func Dir(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// What cannot be opened up is reported by the second attempt.
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
