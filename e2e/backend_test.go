package e2e

import (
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
}

// hold keeps one read of a state, and so one plan, waiting.
type hold struct {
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
	body, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	if h := b.holds[name]; h != nil && r.Method == http.MethodGet {
		delete(b.holds, name)
		b.mu.Unlock()
		close(h.reached)
		<-h.released
		b.mu.Lock()
	}
	switch {
	case r.Method == http.MethodGet && b.states[name] == nil:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		_, _ = w.Write(b.states[name])
	case r.Method == http.MethodPost:
		b.states[name] = body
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

func (b *backend) holdNextRead(t *testing.T, name string) *hold {
	h := &hold{reached: make(chan struct{}), released: make(chan struct{})}
	h.release = sync.OnceFunc(func() { close(h.released) })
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

// look gives a state's output "value", and how many applies it has seen.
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

func (b *backend) appliesInOrder() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.applies, " ")
}
