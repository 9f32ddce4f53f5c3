package job

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/runspec"
)

// The names of the backups, which operators know.
const (
	BackupsDir  = "backups"
	StateBackup = "terraform.tfstate"
	// StrandedDir has what a worker could store only after its lease had ended.
	StrandedDir     = "stranded"
	StrandedJournal = "journal"
)

// EditBackup is the place of an edit's copy, from the data directory.
func EditBackup(spec runspec.Spec) string { return filepath.Join("backups", spec.ID, StateBackup) }

// StrandedBackups is the place of what a run's worker uploads after its lease.
func StrandedBackups(id string) string { return path.Join(BackupsDir, id, StrandedDir) }

// PutBackup writes a backup, which is outside a contained run's own files.
func PutBackup(path string, text []byte) error {
	return sandbox.Outside(func() error { return disk.PutFile(path, text) })
}

// StateFiles returns the time of each state under root, by its relative path.
func StateFiles(root string) map[string]time.Time {
	found := map[string]time.Time{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error { // What cannot be read is left out.
		switch {
		case entry == nil:
		case entry.IsDir() && (entry.Name() == ".terraform" || entry.Name() == ".git"):
			return fs.SkipDir
		case entry.Type().IsRegular() && strings.HasSuffix(path, ".tfstate"):
			if info, _ := entry.Info(); info != nil && info.Size() > 0 {
				found[strings.TrimPrefix(path, root+"/")] = info.ModTime()
			}
		}
		return nil
	})
	return found
}

// KeepStateFiles copies the states that are new or changed to an apply's backups under keptDir.
func KeepStateFiles(plan rundir.Dir, keptDir, applyID string, before map[string]time.Time) (kept []string, err error) {
	for name, modified := range StateFiles(plan.Checkout()) {
		if modified.Equal(before[name]) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(plan.Checkout(), name))
		if err == nil {
			err = PutBackup(filepath.Join(keptDir, BackupsDir, applyID, name), text)
		}
		if err != nil {
			return kept, err
		}
		kept = append(kept, name)
	}
	return kept, nil
}

// WholeState is false of a state that an engine is rewriting in place, or was when it was killed.
func WholeState(text []byte) bool {
	_, err := localstate.Parse(text)
	return err == nil && len(bytes.TrimSpace(text)) > 0
}

// ReadFrom returns nothing for a file that is missing.
func ReadFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}
