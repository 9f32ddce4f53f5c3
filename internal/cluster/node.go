// Package cluster shares work among the processes that use one database. River
// dispatches and retries the jobs, and elects the replica that keeps the clock.
// To that this package adds what River lacks: one replica at a time for each
// key, a lease for each run, and a rescue that goes by heartbeats.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/postgres"
	"github.com/sluice/sluice/internal/vault"
)

// MinLease leaves a heartbeat that is a few seconds late without effect.
const MinLease = 10 * time.Second

// Config sets up a Node.
type Config struct {
	DB *database.DB
	// Lease is how long the others wait for a process that has fallen silent.
	Lease  time.Duration
	Logger *slog.Logger
}

// node is what replicas and workers have in common.
type node struct {
	Config
	id, name string
	pools    []string
	store    *postgres.Store
	vault    *vault.Vault
	// inserter only adds jobs, and so works before Run and after it.
	inserter *river.Client[pgx.Tx]
	signals  *signals

	mu     sync.Mutex
	claims map[string]*claim
	jobs   map[int64]int
}

func newNode(config Config, pools []string) (*node, error) {
	if config.Lease < MinLease {
		return nil, fmt.Errorf("--lease-timeout must be at least %s", MinLease)
	}
	inserter, err := newInserter(config.DB)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It is only shown.
	return &node{
		Config: config, id: rand.Text(), name: fmt.Sprintf("%s/%d", host, os.Getpid()), pools: append([]string{}, pools...),
		store: postgres.New(config.DB, follower(inserter)), vault: vault.New(config.DB), inserter: inserter,
		signals: newSignals(), claims: map[string]*claim{}, jobs: map[int64]int{},
	}, nil
}

// Store queues the jobs that a transaction calls for in that same transaction.
func (n *node) Store() store.Store { return n.store }

// Vault holds the files.
func (n *node) Vault() *vault.Vault { return n.vault }

// run works on jobs until ctx ends, and takes no more once quiet has.
func (n *node) run(ctx, quiet context.Context, config *river.Config) error {
	config.ID, config.Logger = n.id, slog.New(riverLog{n.Logger.Handler()})
	// A heartbeat tells a lost job from a long one, which no timeout can.
	config.JobTimeout = -1
	config.FetchCooldown, config.FetchPollInterval = fetchCooldown, fetchPoll
	config.CompletedJobRetentionPeriod = time.Hour
	client, err := river.NewClient(riverpgxv5.New(n.DB.Pool), config)
	if err != nil {
		return fmt.Errorf("setting up the job queue: %w", err)
	}

	// Both outlast ctx, since ending jobs still hold their claims.
	alive, leave := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer leave()
	background.Go(func() { n.beatUntilDone(alive) })
	background.Go(func() { n.listenUntilDone(alive) })

	if err := Persist(ctx, func() error { return client.Start(ctx) }); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("starting the job queue: %w", err)
	}
	select {
	case <-quiet.Done():
		_ = client.Stop(ctx) // It fails only when ctx ends, which stops the jobs too.
	case <-ctx.Done():
	}
	<-ctx.Done()
	select {
	case <-client.Stopped():
	case <-time.After(lastWord):
		n.Logger.Warn("stopping without a word to the database; the others take over when the lease ends")
	}
	return nil
}

const (
	// outagePause spaces out the calls that wait for the database to come back.
	outagePause = 500 * time.Millisecond
	// lastWord is how long a process that stops tries to hand its work back.
	lastWord = 5 * time.Second
)

// Persist repeats a call for as long as the database is away.
func Persist(ctx context.Context, call func() error) error {
	for {
		err := call()
		if err == nil || !database.Transient(err) {
			return err
		}
		if !sleep(ctx, outagePause) {
			return context.Cause(ctx)
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// riverLog turns River's reports into debug lines. It has one for each of its
// services at each attempt during an outage, of which the heartbeat tells once.
type riverLog struct{ slog.Handler }

func (riverLog) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (l riverLog) Handle(ctx context.Context, record slog.Record) error {
	panicked := false
	record.Attrs(func(attr slog.Attr) bool {
		panicked = attr.Key == "panic_val"
		return !panicked
	})
	if !panicked {
		record.Level = slog.LevelDebug
	}
	if !l.Handler.Enabled(ctx, record.Level) {
		return nil
	}
	return l.Handler.Handle(ctx, record)
}
