package bolt

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"github.com/sluice/sluice/internal/datadir"
)

// format is the layout of the buckets and of the JSON in them. Format 2 only adds to format 1, whose release would drop the new keys.
const format = 2

const (
	formatKey = "format"
	// lockPatience is for a server that is just exiting.
	lockPatience = 2 * time.Second
)

// openChecked looks at the format before it opens the file for writing, which alone can rewrite bbolt's free list.
func openChecked(path string) (*bbolt.DB, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		db, err := openFile(path, true)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(db.View(checkFormat), db.Close()); err != nil {
			return nil, fmt.Errorf("opening %s: %w", path, err)
		}
	}
	return openFile(path, false)
}

func openFile(path string, readOnly bool) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockPatience, ReadOnly: readOnly})
	switch {
	case errors.Is(err, bberrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use by another Sluice; give each server its own data directory", path)
	case err != nil:
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return db, nil
}

// checkFormat passes a file with no bucket, which is new.
func checkFormat(tx *bbolt.Tx) error {
	if first, _ := tx.Cursor().First(); first == nil {
		return nil
	}
	var text []byte
	if b := tx.Bucket([]byte(meta)); b != nil {
		text = b.Get([]byte(formatKey))
	}
	switch found, err := strconv.Atoi(string(text)); {
	case err != nil || found < 1:
		return errors.New("it names no format, so it is not Sluice's; move it away, or choose another data directory")
	case found > format:
		return fmt.Errorf("it has format %d, which is newer than the %d that this Sluice knows; %w", found, format, datadir.ErrNewer)
	}
	return nil
}

func putFormat(tx *bbolt.Tx) error {
	return tx.Bucket([]byte(meta)).Put([]byte(formatKey), []byte(strconv.Itoa(format)))
}
