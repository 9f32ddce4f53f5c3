package e2e

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// postOffice takes a forge's webhooks and sends each on, all at once and so in
// any order, again and again until it is acknowledged.
type postOffice struct {
	t           *testing.T
	url, target string

	acknowledged, refused, underWay atomic.Int64
	senders                         sync.WaitGroup

	mu       sync.Mutex
	received []webhook
}

type webhook struct {
	header http.Header
	body   []byte
}

func newPostOffice(t *testing.T, target string) *postOffice {
	o := &postOffice{t: t, target: target}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		hook := webhook{r.Header.Clone(), body}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.received = append(o.received, hook)
		o.send(hook)
	}))
	t.Cleanup(func() {
		server.Close()
		o.senders.Wait()
	})
	o.url = server.URL
	return o
}

func (o *postOffice) send(hook webhook) {
	o.underWay.Add(1)
	o.senders.Go(func() {
		defer o.underWay.Add(-1)
		for retry := time.Tick(50 * time.Millisecond); o.t.Context().Err() == nil; <-retry {
			if o.deliver(hook) {
				o.acknowledged.Add(1)
				return
			}
			o.refused.Add(1)
		}
	})
}

func (o *postOffice) deliver(hook webhook) bool {
	request, err := http.NewRequestWithContext(o.t.Context(), http.MethodPost, o.target, bytes.NewReader(hook.body))
	if err != nil {
		return false
	}
	request.Header = hook.header.Clone()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusMultipleChoices
}

// redeliver repeats some earlier webhook.
func (o *postOffice) redeliver(random *rand.Rand) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.send(o.received[random.IntN(len(o.received))])
}

func (o *postOffice) redeliverAllWith(text string) {
	o.t.Helper()
	o.mu.Lock()
	hooks := slices.DeleteFunc(slices.Clone(o.received), func(hook webhook) bool { return !bytes.Contains(hook.body, []byte(text)) })
	o.mu.Unlock()
	if len(hooks) == 0 {
		o.t.Fatalf("no webhook holds %s", text)
	}
	for _, hook := range hooks {
		o.send(hook)
	}
}

func (o *postOffice) awaitIdle() {
	o.t.Helper()
	until(o.t, func() string {
		if o.underWay.Load() > 0 {
			return "every webhook to be acknowledged"
		}
		return ""
	})
}
