package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store/postgres"
)

const (
	// River drops the notice of a job that follows another within the cooldown, and the poll finds that one.
	fetchCooldown = 5 * time.Millisecond
	fetchPoll     = 200 * time.Millisecond

	replicaQueue = "replicas"
	// Each pool has two queues. An apply that waits for a decision keeps its job,
	// and that decision may need a run of hooks, which must not wait behind it.
	readPrefix  = "read-"
	writePrefix = "write-"
	// planAttempts is how many workers a plan may take down with it.
	planAttempts = 3
	// firstFew runs of each decision go before the rest of a large one.
	firstFew = 4
)

// keyJob asks a replica to look at a key.
type keyJob struct {
	Topic Topic  `json:"topic"`
	Key   string `json:"key"`
}

// Kind is stored in jobs, like the names of topics.
func (keyJob) Kind() string { return "turn" }

func (keyJob) InsertOpts() river.InsertOpts { return river.InsertOpts{Queue: replicaQueue} }

// runJob asks a worker to carry out a run.
type runJob struct {
	Run string `json:"run"`
}

func (runJob) Kind() string { return "run" }

// River takes the lowest first.
const (
	priorityFirst = iota + 1
	priorityRest
	priorityBackground
)

var unfinished = []rivertype.JobState{
	rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRunning, rivertype.JobStateRetryable, rivertype.JobStateScheduled,
}

// jobFor takes the run's place among those that one transaction has made.
func jobFor(spec runspec.Spec, place int) river.InsertManyParams {
	pool := cmp.Or(spec.Pool, stack.DefaultPool)
	opts := &river.InsertOpts{
		Queue: readPrefix + pool, MaxAttempts: planAttempts, Priority: priorityRest,
		UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: unfinished},
	}
	switch {
	case spec.Op.ChangesState():
		opts.Queue = writePrefix + pool
	case spec.Background:
		opts.Priority = priorityBackground
	case place < firstFew:
		opts.Priority = priorityFirst
	}
	if spec.Op.RunsOnce() {
		opts.MaxAttempts = 1
	}
	return river.InsertManyParams{Args: runJob{spec.ID}, InsertOpts: opts}
}

func newClient(db *database.DB) (*river.Client[pgx.Tx], error) {
	return river.NewClient(riverpgxv5.New(db.Pool), &river.Config{FetchCooldown: fetchCooldown})
}

// Follower queues the jobs that changed records call for, in the transaction
// that changes them. So no event and no run is ever on record without its job.
func Follower(db *database.DB) (postgres.Follower, error) {
	client, err := newClient(db)
	return follower(client), err
}

func follower(client *river.Client[pgx.Tx]) postgres.Follower {
	return func(ctx context.Context, tx pgx.Tx, changes postgres.Changes) error {
		var jobs []river.InsertManyParams
		var subjects []string
		ask := func(topic Topic, key string) { jobs = append(jobs, river.InsertManyParams{Args: keyJob{topic, key}}) }
		for _, pull := range changes.Inboxes {
			ask(Pulls, PullKey(pull))
		}
		for _, receiver := range changes.Receivers {
			ask(Receivers, receiver)
		}
		made := 0
		for _, run := range changes.Runs {
			switch ended := run.Result != nil; {
			case !ended && run.Stop, ended && run.Dropped && !run.Cleaned:
				ask(Runs, run.Spec.ID)
			case !ended && run.New:
				jobs = append(jobs, jobFor(run.Spec, made))
				made++
			}
			if !run.New && !run.Cleaned {
				subjects = append(subjects, subject(Runs, run.Spec.ID))
			}
		}
		var err error
		if len(jobs) > 0 {
			_, err = client.InsertManyTx(ctx, tx, jobs)
		}
		if err == nil && len(subjects) > 0 {
			_, err = tx.Exec(ctx, notifyAll, subjects)
		}
		return err
	}
}
