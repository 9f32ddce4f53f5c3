// Package server takes webhooks in, has them decided, has runs executed, and
// sends the replies out.
//
//	webhook → inbox → facts → decide → runs → executor
//	                            └→ outbox → forge
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/server/internal/metrics"
	"github.com/sluice/sluice/vcs"
)

// Forges refuse many calls at once, and each reader may run git.
const maxReaders = 8

// Config sets up a Server.
type Config struct {
	DataDir string
	// PublicURL is where people reach the server; comments link to it.
	PublicURL string
	// Store is for a server that stands alone, and runs its stacks itself.
	Store store.Store
	// Cluster, in its place, makes the server one of several replicas, which leave the runs to workers.
	Cluster *cluster.Config
	Forges  []vcs.Forge
	// Allowlist holds globs on "host/owner/name"; one that starts with "!" excludes.
	Allowlist  []string
	AllowForks bool
	// MaxStacks is for one pull request, and CommandRate for one user in a minute. Zero lifts either.
	MaxStacks, CommandRate int
	// StatusName stands before the slash in the names of commit statuses; empty means "sluice".
	StatusName string
	// Pins override the guards that repositories set.
	Pins []config.Pin
	// Workflows win over a repository's of the same name.
	Workflows config.Workflows
	// Modules is the credential for private modules, which runs do get.
	Modules ModuleAccess
	// APIToken signs in as an admin.
	APIToken secret.Value
	OIDC     auth.OIDC
	// MetricsToken, if set, opens the metrics and nothing else.
	MetricsToken secret.Value
	// Retention is how long ended runs and deliveries are kept; zero keeps all.
	Retention time.Duration
	// Secrets are masked in all that the server says, and given to no run.
	Secrets       []secret.Value
	SweepInterval time.Duration
	Drift         Drift
	// Notify has its URLs among Secrets too.
	Notify []Receiver
	// DrainTimeout is how long running applies get once Serve's context has
	// ended. With zero, Serve returns at once and runs go on without it.
	DrainTimeout time.Duration
	// Executor has its DataDir, Secrets, GitDir and Logger filled in.
	Executor executor.Config
	Logger   *slog.Logger
}

// Server is one running Sluice.
type Server struct {
	config       Config
	log          *slog.Logger
	store        store.Store
	forges       map[string]*forge
	allowlist    allowlist
	gate         *auth.Gate
	masker       *secret.Masker
	mirrors      *mirrors
	analyzer     *impact.Analyzer
	host         host
	readers      *semaphore.Weighted
	metrics      *metrics.Metrics
	runNames     *runNames
	preparations *preparations
	// copying is held while a backup copies the database.
	copying sync.Mutex

	pulls    kicker[vcs.PullID]
	runs     kicker[string]
	underway *underway

	drift        driftPlan
	watchers     kicker[vcs.Repo]
	driftReaders *semaphore.Weighted
	receivers    []receiver
	senders      kicker[string]

	// unverified limits the records of webhooks with no valid signature.
	unverified *rate.Limiter
}

// New checks the config. It calls no forge.
func New(config Config) (*Server, error) {
	config.PublicURL = strings.TrimRight(config.PublicURL, "/")
	if err := config.checkGeneral(); err != nil {
		return nil, err
	}
	names := new(runNames)
	config.Logger = slog.New(namingHandler{config.Logger.Handler(), names})
	s := &Server{
		runNames: names,
		config:   config, log: config.Logger, store: markingStore{config.Store}, forges: map[string]*forge{},
		mirrors:  &mirrors{dir: filepath.Join(config.DataDir, "mirrors")},
		analyzer: impact.NewAnalyzer(config.Pins, config.Workflows...).In(config.runEnvironment()), readers: semaphore.NewWeighted(maxReaders),
		unverified: rate.NewLimiter(rate.Every(10*time.Second), 20), underway: newUnderway(),
	}
	s.preparations = &preparations{running: map[string]runningHooks{}}
	for _, f := range config.Forges {
		traits := f.Traits()
		if s.forges[traits.Host] != nil {
			return nil, fmt.Errorf("two forges have the host %s", traits.Host)
		}
		s.forges[traits.Host] = newForge(f, config.style(traits.PullSign))
	}
	var err error
	if s.allowlist, err = newAllowlist(config.Allowlist); err != nil {
		return nil, err
	}
	hosts := slices.Sorted(maps.Keys(s.forges))
	for _, entry := range strayEntries(config.Allowlist, hosts) {
		s.log.Warn("this entry of --repo-allowlist matches no repository; begin it with a forge's host", "entry", entry, "hosts", strings.Join(hosts, ","))
	}
	s.driftReaders = semaphore.NewWeighted(maxDriftReaders)
	if s.drift, err = newDriftPlan(config.Drift, config.Forges); err != nil {
		return nil, err
	}
	if s.receivers, err = newReceivers(config.Notify); err != nil {
		return nil, err
	}
	if s.masker, err = s.maskerFor(nil); err != nil {
		return nil, err
	}
	if config.Cluster != nil {
		s.host, err = newReplica(s)
	} else {
		s.host, err = newAlone(s)
	}
	if err != nil {
		return nil, err
	}
	// A replica has its store only now.
	if s.gate, err = auth.New(auth.Config{Token: config.APIToken, PublicURL: config.PublicURL, OIDC: config.OIDC, Store: s.store, Logger: config.Logger}); err != nil {
		return nil, err
	}
	s.metrics = metrics.New(s.store, s.host.Memory)
	return s, nil
}

func (c Config) style(pullSign string) decide.Style {
	return decide.Style{PullSign: pullSign, StatusPrefix: cmp.Or(c.StatusName, "sluice") + "/", PublicURL: c.PublicURL, Shared: c.Cluster != nil}
}

func (c Config) limits() decide.Limits {
	return decide.Limits{Stacks: c.MaxStacks, CommandsPerMinute: c.CommandRate}
}

func (c Config) checkGeneral() error {
	public, err := url.Parse(c.PublicURL)
	switch {
	case err != nil || public.Host == "" || public.Scheme != "http" && public.Scheme != "https":
		return fmt.Errorf("the public URL %q is not like https://sluice.example.com", c.PublicURL)
	case c.MetricsToken != "" && c.MetricsToken == c.APIToken:
		return errors.New("the metrics token is the API token, which opens everything; make another")
	case c.SweepInterval <= 0:
		return errors.New("the sweep interval must be more than zero")
	}
	return c.Modules.check(c.Secrets)
}

func (s *Server) maskerFor(patterns []string) (*secret.Masker, error) {
	values := make([]string, len(s.config.Secrets))
	for i, value := range s.config.Secrets {
		values[i] = value.Reveal()
	}
	return secret.NewMasker(append(values, s.config.Modules.Token.Reveal()), patterns)
}

// Serve takes up the work that an earlier process left, and serves until stop
// ends and any drain is over.
func (s *Server) Serve(stop context.Context, listener net.Listener) error {
	ctx, end := context.WithCancel(vcs.ObserveCalls(context.WithoutCancel(stop), s.metrics.Call))
	defer end()
	group, ctx := errgroup.WithContext(ctx)
	wait, err := s.host.start(ctx)
	if err != nil {
		end()
		return errors.Join(err, wait())
	}
	group.Go(wait)
	web := newHTTPServer(s.routes(), defaultTimeouts, s.log)
	api.EndStreamsAtShutdown(web.Server)
	serveHTTP(ctx, group, web, listener)
	group.Go(func() error {
		defer end()
		select {
		case <-ctx.Done():
		case <-stop.Done():
			if s.config.DrainTimeout > 0 {
				s.host.drain(ctx)
			}
		}
		return nil
	})
	s.log.Info("listening", "address", listener.Addr().String(), "webhook", s.config.PublicURL+"/events")
	return group.Wait()
}

// follow starts the work that a stored decision calls for.
func (s *Server) follow(effects decide.Effects) {
	for _, id := range effects.Runs {
		s.runs.kick(id)
	}
	for _, id := range effects.Pulls {
		s.pulls.kick(id)
	}
}

// describe words an error for a log or a comment.
func (s *Server) describe(err error) string { return s.masker.Mask(err.Error()) }
