package server

import (
	"context"
	"time"
)

// chore is work that one server does at its start, and then from time to time.
type chore struct {
	name string
	next func(after time.Time) time.Time
	work func(context.Context) error
}

// Next implements cluster.Schedule.
func (c chore) Next(after time.Time) time.Time { return c.next(after) }

func every(interval time.Duration) func(time.Time) time.Time {
	return func(after time.Time) time.Time { return after.Add(interval) }
}

func (s *Server) chores() []chore {
	chores := []chore{{"sweep", every(s.config.SweepInterval), s.sweep}, {"packing of mirrors", every(s.upkeepEvery(packInterval)), s.packMirrors}}
	if s.config.Retention > 0 {
		chores = append(chores, chore{"pruning", every(s.upkeepEvery(pruneInterval)), func(ctx context.Context) error {
			return s.prune(ctx, time.Now().Add(-s.config.Retention))
		}})
	}
	if s.drift.schedule != nil {
		next := func(after time.Time) time.Time {
			return earliest(s.drift.schedule.Next(after.In(time.Local)), after.Add(time.Minute))
		}
		chores = append(chores, chore{"look for repositories to check for drift", next, s.assignWatchers})
	}
	return chores
}

func (s *Server) do(ctx context.Context, c chore) {
	if err := c.work(ctx); err != nil && ctx.Err() == nil {
		s.log.Error("the "+c.name+" failed", "error", s.describe(err))
	}
}
