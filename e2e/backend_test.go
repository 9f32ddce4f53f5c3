package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// backend is a Terraform HTTP backend with locking.
type backend struct {
	url string

	mu     sync.Mutex
	states map[string][]byte
	locks  map[string][]byte
	// applies names a state each time that its lock is taken.
	applies []string
	holds   map[string]*hold
	// trespasses names a state each time that one who lacks its lock writes it.
	trespasses []string
}

// hold keeps one request for a state, and so one run, waiting.
type hold struct {
	// method is the request's, or "" for any. skip such requests pass first.
	method string
	skip   int
	// lost, if set before the release, keeps the request from taking effect.
	lost bool

	reached  chan struct{}
	released chan struct{}
	release  func()
}

func newBackend(t *testing.T) *backend {
	b := &backend{states: map[string][]byte{}, locks: map[string][]byte{}, holds: map[string]*hold{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The sender was killed half-way.
	}
	if h := b.holdFor(name, r.Method); h != nil {
		close(h.reached)
		if <-h.released; h.lost {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case r.Method == http.MethodGet && b.states[name] == nil:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		_, _ = w.Write(b.states[name])
	case r.Method == http.MethodPost:
		b.states[name] = body
		if id := r.URL.Query().Get("ID"); id == "" || !bytes.Contains(b.locks[name], []byte(id)) {
			b.trespasses = append(b.trespasses, name)
		}
	case r.Method == "LOCK" && b.locks[name] != nil:
		w.WriteHeader(http.StatusLocked)
		_, _ = w.Write(b.locks[name])
	case r.Method == "LOCK":
		b.locks[name] = body
		b.applies = append(b.applies, name)
	case r.Method == "UNLOCK":
		delete(b.locks, name)
	}
}

func (b *backend) holdFor(name, method string) *hold {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := b.holds[name]
	if h == nil || h.method != "" && h.method != method {
		return nil
	}
	if h.skip--; h.skip >= 0 {
		return nil
	}
	delete(b.holds, name)
	return h
}

func (b *backend) holdNextRead(t *testing.T, name string) *hold {
	return b.holdRequest(t, name, http.MethodGet, 0)
}

func (b *backend) holdRequest(t *testing.T, name, method string, skip int) *hold {
	h := &hold{method: method, skip: skip, reached: make(chan struct{}), released: make(chan struct{})}
	h.release = sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.holds[name] == h {
			delete(b.holds, name)
		}
		close(h.released)
	})
	t.Cleanup(h.release)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds[name] = h
	return h
}

// block is the configuration that keeps a state here.
func (b *backend) block(name string) string {
	return fmt.Sprintf(`terraform {
  backend "http" {
    address        = "%[1]s/%[2]s"
    lock_address   = "%[1]s/%[2]s"
    unlock_address = "%[1]s/%[2]s"
  }
}
`, b.url, name)
}

// look returns a state's output "value", and how many applies it has seen.
func (b *backend) look(t *testing.T, name string) (value string, applies int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var state struct {
		Outputs struct{ Value struct{ Value string } }
	}
	if raw := b.states[name]; raw != nil {
		must(t, json.Unmarshal(raw, &state))
	}
	for _, applied := range b.applies {
		if applied == name {
			applies++
		}
	}
	return state.Outputs.Value.Value, applies
}

// app returns the state of that name as it is kept, and whether it is locked.
func (b *backend) app() (state []byte, locked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.states["app"], b.locks["app"] != nil
}

func (b *backend) appliesInOrder() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.applies, " ")
}

func (b *backend) wantOneWriterAtATime(t *testing.T) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.trespasses) > 0 {
		t.Errorf("these states were written without their locks: %q", b.trespasses)
	}
}
