package localstate

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// All lists the places of the kept states.
func All(dataDir string) ([]Kept, error) {
	var all []Kept
	err := fs.WalkDir(os.DirFS(dataDir), "states", func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) && entry == nil {
			return nil
		}
		// A place is states/repository/directory/workspace.
		if isPlace, _ := filepath.Match("states/*/*/*", name); err == nil && isPlace && entry.IsDir() {
			all = append(all, Kept{in: Place{Dir: dataDir}, name: filepath.Join(name, "terraform.tfstate")})
			return fs.SkipDir
		}
		return err
	})
	return all, err
}

// Snapshot is a kept state's files. One that does not exist is nil.
type Snapshot struct {
	State, Previous []byte
	// InUse is set if a run had the state, which may therefore lack that run's changes.
	InUse bool
	// Damaged is set if the state was cut short by a run that has ended.
	Damaged bool
}

// Names gives the places of a Snapshot's files, from the data directory.
func (k Kept) Names() (state, previous string) { return k.name, k.name + PreviousSuffix }

// Snapshot reads the state, but never while it is being written. It waits for
// a run that has the state no longer than patience.
func (k Kept) Snapshot(ctx context.Context, patience time.Duration) (Snapshot, error) {
	before, err := readIfThere(k.Path())
	if err != nil {
		return Snapshot{}, err
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock, err := k.lock(brief)
	if err == nil {
		defer lock.Release()
	} else if ctx.Err() != nil || brief.Err() == nil {
		return Snapshot{}, err
	}
	s := Snapshot{InUse: lock == nil}
	if s.State, err = readIfThere(k.Path()); err != nil {
		return Snapshot{}, err
	}
	if s.Previous, err = readIfThere(k.Path() + PreviousSuffix); err != nil {
		return Snapshot{}, err
	}
	_, err = Parse(s.State)
	cutShort := err != nil || s.State != nil && len(s.State) == 0 && s.Previous != nil
	// Until the engine writes, the previous copy may still be that of the apply before.
	if s.InUse && (cutShort || !bytes.Equal(before, s.State)) {
		s.State = s.Previous
	}
	s.Damaged = cutShort && !s.InUse
	return s, nil
}

func readIfThere(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}
