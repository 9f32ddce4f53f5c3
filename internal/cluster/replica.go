package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/riverqueue/river"
)

// maxKeys is how many keys one replica works on at once. Most of them only wait.
const maxKeys = 2000

// Work returns when it has nothing left to do for a key. wakes tells it of news
// meanwhile. Its context ends before another replica can get the key, and no
// write under that context is stored after that.
type Work func(ctx context.Context, key string, wakes <-chan struct{})

// Schedule says when a task is next due.
type Schedule = river.PeriodicSchedule

// Replica is a server's part in the cluster.
type Replica struct {
	*node
	topics   map[Topic]Work
	tasks    map[string]func(context.Context)
	periodic []*river.PeriodicJob
}

// NewReplica touches no table.
func NewReplica(config Config) (*Replica, error) {
	n, err := newNode(config, nil)
	if err != nil {
		return nil, err
	}
	r := &Replica{node: n, topics: map[Topic]Work{}, tasks: map[string]func(context.Context){}}
	r.Handle(tasks, func(ctx context.Context, name string, _ <-chan struct{}) {
		// A replica with another config may have asked.
		if do := r.tasks[name]; do != nil {
			do(ctx)
		}
	})
	r.Every("rescue", river.PeriodicInterval(rescueInterval), func(ctx context.Context) {
		if err := r.rescue(ctx); err != nil && ctx.Err() == nil {
			r.Logger.Warn("cannot look for lost replicas and workers", "error", err)
		}
	})
	return r, nil
}

// Handle comes before Run.
func (r *Replica) Handle(topic Topic, work Work) { r.topics[topic] = work }

// Every has one replica do a task on a schedule, and whenever a replica starts. It comes before Run.
func (r *Replica) Every(name string, schedule Schedule, do func(context.Context)) {
	r.tasks[name] = do
	// A new leader's clock starts anew, so with frequent changes of leader a task would never be due.
	r.periodic = append(r.periodic, river.NewPeriodicJob(schedule, func() (river.JobArgs, *river.InsertOpts) {
		return keyJob{tasks, name}, nil
	}, &river.PeriodicJobOpts{RunOnStart: true}))
}

// Run works until ctx ends, and then hands back what is unfinished.
func (r *Replica) Run(ctx context.Context) error {
	for name := range r.tasks {
		if err := Retry(ctx, func() error { return r.Wake(ctx, tasks, name) }); err != nil && ctx.Err() == nil {
			return fmt.Errorf("queueing the first jobs: %w", err)
		}
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(r.workOnKey))
	// The leader's rescuer has to know each kind.
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[runJob]) error { return errors.New("a replica runs no stacks") }))
	return r.run(ctx, ctx, &river.Config{
		Workers: workers, PeriodicJobs: r.periodic, Queues: map[string]river.QueueConfig{replicaQueue: {MaxWorkers: maxKeys}},
	})
}
