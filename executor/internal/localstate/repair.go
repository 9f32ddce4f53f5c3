package localstate

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/sluice/sluice/executor/internal/contain"
	"github.com/sluice/sluice/executor/internal/disk"
)

// Held is a kept state that nobody else can use until Release.
type Held struct {
	*disk.Lock
	kept Kept
	// Found is the file as it was, whole or not.
	Found []byte
	// Damaged is set if the file was cut short.
	Damaged bool
}

// Hold takes the state for its repair after an interrupted apply.
func (k Kept) Hold(ctx context.Context) (*Held, error) {
	if err := k.Create(); err != nil {
		return nil, err
	}
	lock, err := k.lock(ctx)
	if err != nil {
		return nil, err
	}
	found, err := contain.ReadOutside(k.Path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		lock.Release()
		return nil, err
	}
	_, err = k.read()
	return &Held{Lock: lock, kept: k, Found: found, Damaged: err != nil}, nil
}

// Previous gives the state from before the last apply, or nil if there was none.
func (h *Held) Previous() ([]byte, error) {
	text, err := contain.ReadOutside(h.kept.Path() + PreviousSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// Replace makes text the kept state, all or nothing. No text removes the state.
func (h *Held) Replace(text []byte) error {
	if len(text) == 0 {
		return contain.Outside(func() error { return os.RemoveAll(h.kept.Path()) })
	}
	return writeKept(h.kept.Path(), text)
}
