package server

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/github"
)

func TestALargeWebhookIsReadNoFurtherThanNeeded(t *testing.T) {
	dir := t.TempDir()
	db, err := bolt.Open(filepath.Join(dir, "sluice.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	forge, err := github.New(github.Config{URL: "http://127.0.0.1", Token: "the-token", WebhookSecret: "the-secret"})
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(Config{
		DataDir: dir, PublicURL: "https://sluice.test", Store: db, Forges: []vcs.Forge{forge}, Allowlist: []string{"*/acme/*"},
		APIToken: "the-api-token", SweepInterval: time.Minute, Logger: slog.New(slog.DiscardHandler), Executor: executor.Config{Supervisor: []string{"false"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	const size = 25<<20 + 1
	tooFar := iotest.ErrReader(errors.New("it was read too far"))
	for declared, body := range map[int64]io.Reader{size: tooFar, -1: io.MultiReader(bytes.NewReader(make([]byte, size)), tooFar)} {
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/events", body), httptest.NewRecorder()
		request.ContentLength = declared
		request.Header.Set("X-GitHub-Event", "pull_request")
		if s.routes().ServeHTTP(answer, request); answer.Code != http.StatusRequestEntityTooLarge || !strings.Contains(answer.Body.String(), "25 MiB") {
			t.Errorf("with a length of %d: %d %s", declared, answer.Code, answer.Body)
		}
	}
}
