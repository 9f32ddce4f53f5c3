package testtools

import (
	"context"
	"os"
	"sync"
	"testing"
)

// SharedPostgres is one server for a package's tests, which the first that needs it starts.
type SharedPostgres struct {
	starting sync.Once
	server   *Postgres
	err      error
}

// Get skips or fails a test as NeedPostgres does.
func (s *SharedPostgres) Get(t testing.TB) *Postgres {
	t.Helper()
	NeedPostgres(t)
	s.starting.Do(func() { s.server, s.err = NewPostgres(context.Background(), os.TempDir()) })
	must(t, s.err)
	return s.server
}

// Close is for the end of TestMain.
func (s *SharedPostgres) Close() {
	if s.server != nil {
		s.server.Close()
	}
}
