package console

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/api"
)

const (
	logPoll        = 200 * time.Millisecond
	maxSearchBytes = 200
)

// Log implements api.Service.
func (c *Console) Log(ctx context.Context, id string, offset int64) (api.LogChunk, error) {
	return c.readLog(ctx, id, offset, c.Executor.LogFrom)
}

// LogBefore implements api.Service.
func (c *Console) LogBefore(ctx context.Context, id string, offset int64) (api.LogChunk, error) {
	if offset < 0 {
		return api.LogChunk{}, refusal(api.ErrInvalid, "The offset cannot be negative.")
	}
	return c.readLog(ctx, id, offset, c.Executor.LogBefore)
}

// readLog takes the log of a run that has written none for empty.
func (c *Console) readLog(ctx context.Context, id string, offset int64, read func(context.Context, string, int64, bool) (executor.LogChunk, error)) (api.LogChunk, error) {
	// The record comes first: if it has a result, the file is complete.
	run, err := c.readRun(ctx, id)
	if err != nil {
		return api.LogChunk{}, err
	}
	ended := run.Result != nil
	chunk, err := read(ctx, id, offset, ended)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return api.LogChunk{}, err
	}
	return api.LogChunk{Text: chunk.Text, Offset: chunk.Offset, Next: chunk.Next, Size: chunk.Size, Ended: ended && chunk.Next == chunk.Size}, nil
}

// FollowLog implements api.Service. It holds no file and no transaction while emit runs.
func (c *Console) FollowLog(ctx context.Context, id string, offset int64, emit func(api.LogChunk) error) error {
	for {
		chunk, err := c.Log(ctx, id, offset)
		if err != nil {
			return err
		}
		if offset > chunk.Size {
			// A plan that is made again begins a new log.
			offset = 0
			continue
		}
		if chunk.Text != "" || chunk.Ended {
			if err := emit(chunk); err != nil || chunk.Ended {
				return err
			}
		}
		wait := logPoll
		if offset = chunk.Next; chunk.Text != "" && chunk.Next < chunk.Size {
			wait = 0
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// SearchLog implements api.Service.
func (c *Console) SearchLog(ctx context.Context, id, text string) (api.LogMatches, error) {
	if err := scans.Acquire(ctx, 1); err != nil {
		return api.LogMatches{}, err
	}
	defer scans.Release(1)
	run, err := c.readRun(ctx, id)
	if err != nil {
		return api.LogMatches{}, err
	}
	if text == "" || len(text) > maxSearchBytes {
		return api.LogMatches{}, refusal(api.ErrInvalid, "The text to search for must have from 1 to %d bytes.", maxSearchBytes)
	}
	lines, more, err := c.Executor.SearchLog(ctx, id, text, run.Result != nil)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return api.LogMatches{}, err
	}
	matches := api.LogMatches{Lines: []api.LogLine{}, More: more}
	for _, line := range lines {
		matches.Lines = append(matches.Lines, api.LogLine(line))
	}
	return matches, nil
}

// OpenLog implements api.Service.
func (c *Console) OpenLog(ctx context.Context, id string) (io.ReadCloser, error) {
	if _, err := c.readRun(ctx, id); err != nil {
		return nil, err
	}
	log, err := c.Executor.Log(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(strings.NewReader("")), nil
	}
	return log, err
}
