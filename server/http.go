package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

const maxHeaderBytes = 64 << 10

// clientTimeouts say how long a client may take over each part of an exchange.
type clientTimeouts struct {
	header, request, idle time.Duration
	// stall is for taking any of an answer. The whole has no limit, as a live log lasts for hours.
	stall time.Duration
}

var defaultTimeouts = clientTimeouts{header: 10 * time.Second, request: time.Minute, idle: 2 * time.Minute, stall: time.Minute}

type httpServer struct {
	*http.Server
	stall time.Duration
}

func newHTTPServer(handler http.Handler, timeouts clientTimeouts, log *slog.Logger) httpServer {
	return httpServer{stall: timeouts.stall, Server: &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: timeouts.header,
		ReadTimeout:       timeouts.request,
		IdleTimeout:       timeouts.idle,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}
}

// serveHTTP answers until ctx ends, and then finishes the requests that it has.
func serveHTTP(ctx context.Context, group *errgroup.Group, web httpServer, listener net.Listener) {
	group.Go(func() error {
		if err := web.Serve(stallListener{listener, web.stall}); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if web.Shutdown(grace) != nil {
			return web.Close()
		}
		return nil
	})
}

type stallListener struct {
	net.Listener
	stall time.Duration
}

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return stallConn{conn, l.stall}, nil
}

// stallConn fails a write of which the client takes nothing for a while.
type stallConn struct {
	net.Conn
	stall time.Duration
}

func (c stallConn) Write(data []byte) (written int, _ error) {
	for {
		if err := c.SetWriteDeadline(time.Now().Add(c.stall)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(data[written:])
		if written += n; n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
	}
}

// CloseWrite lets net/http get a refusal across to a client that is still sending.
func (c stallConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
