package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/server"
)

func newServeCommand() *cobra.Command {
	var options serveOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long:  "Run the server.\n\nEvery flag is also a variable, such as SLUICE_DATA_DIR, and a key of the --config file.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.load(command.Flags(), os.Getenv); err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(command.Context(), "tcp", options.Listen)
			if err != nil {
				return err
			}
			return serve(command.Context(), options, listener, os.Environ(), command.ErrOrStderr())
		},
	}
	options.bind(command.Flags())
	return command
}

// serve wires up a server and runs it until ctx ends. Runs inherit environ.
func serve(ctx context.Context, o serveOptions, listener net.Listener, environ []string, logTo io.Writer) (err error) {
	defer listener.Close()
	log := o.logger(logTo)
	forges, err := o.forges()
	if err != nil {
		return err
	}
	runner, err := o.executorConfig(environ)
	if err != nil {
		return err
	}
	oidc, err := o.oidc()
	if err != nil {
		return err
	}
	if o.DataDir, err = makeDataDir(o.DataDir); err != nil {
		return fmt.Errorf("the data directory: %w", err)
	}
	db, err := bolt.Open(filepath.Join(o.DataDir, "sluice.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if o.PublicURL == "" {
		o.PublicURL = guessURL(listener.Addr())
	}
	if o.APIToken == "" {
		path := filepath.Join(o.DataDir, "admin-token")
		if o.APIToken, err = keptToken(path); err != nil {
			return err
		}
		log.Info("sign in with the admin token in this file", "file", path, "url", o.PublicURL)
	}
	if o.OnStop == detach {
		o.DrainTimeout = 0
	}
	s, err := server.New(server.Config{
		DataDir: o.DataDir, PublicURL: o.PublicURL, Store: db, Forges: forges,
		Allowlist: strings.Split(o.RepoAllowlist, ","), AllowForks: o.AllowForks, Pins: o.Guards,
		APIToken: o.APIToken, OIDC: oidc, Secrets: o.secretValues(), SweepInterval: o.SweepInterval, Logger: log,
		DrainTimeout: o.DrainTimeout, Executor: runner, MetricsToken: o.MetricsToken, Retention: time.Duration(o.Retention),
	})
	if err != nil {
		return err
	}
	return s.Serve(ctx, listener)
}

func makeDataDir(dir string) (string, error) {
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; set --data-dir", err)
		}
		dir = filepath.Join(home, ".sluice")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func guessURL(address net.Addr) string {
	host, port, _ := net.SplitHostPort(address.String())
	if name, err := os.Hostname(); err == nil && net.ParseIP(host).IsUnspecified() {
		host = name
	}
	return "http://" + net.JoinHostPort(host, port)
}
