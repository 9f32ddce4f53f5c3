package api

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// endless has a log with one line, to which no more is added.
type endless struct{ Service }

func (endless) Run(context.Context, string) (Run, error) { return Run{}, nil }

func (endless) FollowLog(ctx context.Context, _ string, offset int64, emit func(LogChunk) error) error {
	if err := emit(LogChunk{Text: "a\n\nid: 0\n", Offset: offset, Next: offset + 9}); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

func TestAStreamResumesAndEndsAtShutdown(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := StreamLog(w, r, endless{}, "run", 0); err != nil {
			t.Error(err)
		}
	}))
	EndStreamsAtShutdown(server.Config)
	server.Start()
	defer server.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Last-Event-ID", "100")
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body := bufio.NewReader(response.Body)
	event, err := body.ReadString('}')
	if want := "id: 109\ndata: " + `{"text":"a\n\nid: 0\n","offset":100,`; err != nil || !strings.Contains(event, want) {
		t.Errorf("%q, %v", event, err)
	}
	if err := server.Config.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	if _, err := io.ReadAll(body); err != nil {
		t.Errorf("the stream did not end in order: %v", err)
	}
}
