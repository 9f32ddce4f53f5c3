package executor

import (
	"context"
	"errors"
	"io"
	"time"
)

// BlobStore holds what runs on different machines hand to each other. A name is a
// path with slashes, as it would be from a data directory.
type BlobStore interface {
	// Put replaces a file, whole or not at all.
	Put(ctx context.Context, name string, content io.ReadSeeker) error
	// Append adds data at offset, which is the file's size, or zero to begin it anew. It can be repeated.
	Append(ctx context.Context, name string, offset int64, data []byte) error
	// Open gives a file as it is now, for as long as ctx lasts, or fs.ErrNotExist.
	// A read fails if the file has been replaced meanwhile.
	Open(ctx context.Context, name string) (*io.SectionReader, error)
	// List gives the sorted names of the files at any depth under a directory.
	List(ctx context.Context, dir string) ([]string, error)
	// Remove removes a file, or all under a directory. It can be repeated.
	Remove(ctx context.Context, name string) error
}

// ErrLeaseLost means that a run may have been given up by the others.
var ErrLeaseLost = errors.New("the worker lost its lease on the run")

// Lease is one machine's right to carry out one run. Its methods wait out an
// outage for as long as their context lasts. Once the others have given the run
// up, all that write fail with ErrLeaseLost.
type Lease interface {
	BlobStore
	// Until is the time before which nobody else gets the run or its state. It moves on with each heartbeat.
	Until() time.Time
	// Begin records that the run's supervisor is about to start. From then on an apply or an edit is never made again.
	Begin(ctx context.Context) error
}
