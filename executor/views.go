package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/sluice/sluice/executor/internal/logview"
	"github.com/sluice/sluice/executor/internal/progress"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/internal/plandiff"
)

// What people see of a run is read from its files, with no lock and no word to
// its supervisor. The error is fs.ErrNotExist if the run has no such file.
type (
	// LogChunk is part of a log, masked and fit for display.
	LogChunk = logview.Chunk
	// LogMatch is a line that a search has found.
	LogMatch = logview.Match
	// Progress is how far an apply is with one resource.
	Progress = progress.Resource
	// Wait is why a run has not begun.
	Wait = schedule.Wait
)

// The states of a Progress that has no end.
const (
	ProgressPending = progress.Pending
	ProgressRunning = progress.Running
)

// The reasons to wait.
const (
	Admitted         = schedule.Admitted
	WaitForApply     = schedule.ForApply
	WaitForFirstPlan = schedule.ForFirstPlan
	WaitForRetry     = schedule.ForRetry
	WaitForLimit     = schedule.ForLimit
	WaitForCores     = schedule.ForCores
	WaitForMemory    = schedule.ForMemory
	WaitForOthers    = schedule.ForOthers
)

// Waits tells, by ID, what keeps each run that is in Admit or has its slot.
func (e *Executor) Waits() map[string]Wait { return e.scheduler.Waits() }

func (e *Executor) openView(id string, path func(rundir.Dir) string) (*os.File, error) {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, fs.ErrNotExist)
	}
	return os.Open(path(dir))
}

// Changes gives a page of a plan's changes.
func (e *Executor) Changes(id string, filter plandiff.Filter) (plandiff.Page, error) {
	file, err := e.openView(id, rundir.Dir.Changes)
	if err != nil {
		return plandiff.Page{}, err
	}
	defer file.Close()
	return plandiff.Read(file, filter, e.masker.Mask)
}

// Progress gives an apply's resources as its engine last told of them.
func (e *Executor) Progress(id string) ([]Progress, error) {
	file, err := e.openView(id, rundir.Dir.Progress)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	resources, err := progress.Read(file)
	for i := range resources {
		resources[i].Address = e.masker.Mask(resources[i].Address)
	}
	return resources, err
}

// Log gives a run's masked log as far as it is written.
func (e *Executor) Log(id string) (io.ReadCloser, error) {
	file, err := e.openView(id, rundir.Dir.Log)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { // Ends at the end of the file, or when the reader is closed.
		defer file.Close()
		writer.CloseWithError(logview.Copy(writer, file, e.masker))
	}()
	return reader, nil
}

// LogFrom gives the first lines that start at or after offset, which counts
// from the end if it is negative. ended says that the log is complete.
func (e *Executor) LogFrom(id string, offset int64, ended bool) (chunk LogChunk, err error) {
	err = e.viewLog(id, ended, func(log logview.Log) (err error) {
		chunk, err = log.From(offset)
		return err
	})
	return chunk, err
}

// LogBefore gives the last lines that start before offset.
func (e *Executor) LogBefore(id string, offset int64, ended bool) (chunk LogChunk, err error) {
	err = e.viewLog(id, ended, func(log logview.Log) (err error) {
		chunk, err = log.Before(offset)
		return err
	})
	return chunk, err
}

// SearchLog finds the first lines that hold text, and reports whether there are more.
func (e *Executor) SearchLog(ctx context.Context, id, text string, ended bool) (matches []LogMatch, more bool, err error) {
	err = e.viewLog(id, ended, func(log logview.Log) (err error) {
		matches, more, err = log.Search(ctx, text)
		return err
	})
	return matches, more, err
}

func (e *Executor) viewLog(id string, ended bool, view func(logview.Log) error) error {
	file, err := e.openView(id, rundir.Dir.Log)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		err = view(logview.Log{File: file, Size: info.Size(), Complete: ended, Masker: e.masker})
	}
	return errors.Join(err, file.Close())
}
