package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	short = 50 * time.Millisecond
	// never outlasts the minute after which a test's client gives up.
	never = time.Hour
)

// dial serves a handler, and sends it a request's first bytes.
func dial(t *testing.T, timeouts clientTimeouts, handler http.HandlerFunc, request string) net.Conn {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	group, ctx := errgroup.WithContext(t.Context())
	serveHTTP(ctx, group, newHTTPServer(handler, timeouts, slog.New(slog.DiscardHandler)), listener)
	t.Cleanup(func() { _ = group.Wait() })
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	return conn
}

const plainRequest = "GET / HTTP/1.1\r\nHost: sluice.test\r\n\r\n"

func TestSlowIdleAndOversizedRequestsLoseTheirConnection(t *testing.T) {
	readBody := func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}
	for name, c := range map[string]struct {
		timeouts      clientTimeouts
		request, want string
	}{
		"silent":      {clientTimeouts{short, never, never, never}, "", ""},
		"slow header": {clientTimeouts{short, never, never, never}, "GET / HTTP/1.1\r\nHost: sluice.test\r\n", ""},
		"slow body":   {clientTimeouts{never, short, never, never}, "POST / HTTP/1.1\r\nHost: sluice.test\r\nContent-Length: 9\r\n\r\nhalf", "HTTP/1.1 400"},
		"idle":        {clientTimeouts{never, never, short, never}, plainRequest, "HTTP/1.1 200"},
		"large header": {
			clientTimeouts{never, never, short, never},
			"GET / HTTP/1.1\r\nHost: sluice.test\r\nCookie: " + strings.Repeat("a", 80<<10) + "\r\n\r\n", "HTTP/1.1 431",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if answer, err := io.ReadAll(dial(t, c.timeouts, readBody, c.request)); err != nil || !strings.HasPrefix(string(answer), c.want) {
				t.Errorf("want %q and then the end, got %q, %v", c.want, answer, err)
			}
		})
	}
}

func TestAClientThatTakesNothingIsDropped(t *testing.T) {
	ended, end := context.WithCancelCause(t.Context())
	defer end(nil)
	dial(t, clientTimeouts{never, never, never, short}, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); ended.Err() == nil; {
			if _, err := w.Write(chunk); err != nil {
				end(err)
			}
		}
	}, plainRequest)
	select {
	case <-ended.Done():
	case <-time.After(time.Minute):
	}
	if err := context.Cause(ended); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the answer ended with %v", err)
	}
}

func TestAQuietStreamOutlastsEveryTimeout(t *testing.T) {
	const limit = 5 * short
	conn := dial(t, clientTimeouts{never, limit, limit, limit}, func(w http.ResponseWriter, r *http.Request) {
		for line := range 2 {
			fmt.Fprintln(w, line)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-r.Context().Done():
				return
			case <-time.After(2 * limit):
			}
		}
	}, plainRequest)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "0\n1\n" {
		t.Errorf("got %q, %v", body, err)
	}
}

// trickling takes a byte at each write, and then lets the deadline pass.
type trickling struct {
	net.Conn
	taken []byte
}

func (*trickling) SetWriteDeadline(time.Time) error { return nil }

func (c *trickling) Write(data []byte) (int, error) {
	if c.taken = append(c.taken, data[0]); len(data) > 1 {
		return 1, os.ErrDeadlineExceeded
	}
	return 1, nil
}

func TestAClientThatReadsSlowlyGetsItAll(t *testing.T) {
	client := &trickling{}
	if n, err := (stallConn{client, short}).Write([]byte("answer")); n != 6 || err != nil || string(client.taken) != "answer" {
		t.Errorf("wrote %d bytes, %q, %v", n, client.taken, err)
	}
}
