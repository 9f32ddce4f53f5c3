package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/sluice/sluice/internal/database"
)

var errTurnLost = errors.New("another replica may have taken over")

// workOnTurn does the job's work, or leaves word for the replica that is at it.
func (r *Replica) workOnTurn(ctx context.Context, job *river.Job[turnJob]) error {
	defer r.workOn(job.ID)()
	work := r.topics[job.Args.Topic]
	if work == nil {
		return fmt.Errorf("this replica knows nothing of the topic %q", job.Args.Topic)
	}
	kicks, unwatch := r.Watch(job.Args.Topic, job.Args.Key)
	defer unwatch()
	t := &turn{Replica: r, turnJob: job.Args, holder: newHolder()}
	asked, taken := time.Time{}, false
	err := Persist(ctx, func() (err error) {
		asked = time.Now()
		taken, err = t.take(ctx)
		return err
	})
	if err == nil && taken {
		err = t.use(ctx, asked, work, kicks)
	}
	if ctx.Err() != nil || errors.Is(err, errTurnLost) {
		return river.JobSnooze(0)
	}
	return err
}

// turn is a key's row, of which one replica at a time is the holder.
type turn struct {
	*Replica
	turnJob
	holder string
}

func (t *turn) take(ctx context.Context) (bool, error) {
	for {
		told, err := t.DB.Exec(ctx, `
			WITH told AS (UPDATE turns SET again = true WHERE topic = $1 AND key = $2 AND holder <> $3 AND until >= now() RETURNING 1)
			SELECT pg_notify('`+channel+`', $4) FROM told`, t.Topic, t.Key, t.holder, subject(t.Topic, t.Key))
		if err != nil || told.RowsAffected() > 0 {
			return false, err
		}
		taken, err := t.DB.Exec(ctx, `
			INSERT INTO turns (topic, key, holder, until) VALUES ($1, $2, $3, now() + $4::interval)
			ON CONFLICT (topic, key) DO UPDATE SET holder = excluded.holder, until = excluded.until, again = false
			WHERE turns.until < now() OR turns.holder = excluded.holder`, t.Topic, t.Key, t.holder, t.Lease)
		if err != nil || taken.RowsAffected() > 0 {
			return err == nil, err
		}
	}
}

func (t *turn) use(ctx context.Context, asked time.Time, work Work, kicks <-chan struct{}) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	lost := func() { end(errTurnLost) }
	held := t.hold(t.holder, asked, lost)
	defer t.drop(held)
	go func() {
		// The last third is for a call to the forge that is under way to take its effect.
		left := func() time.Duration { return time.Until(*held.until.Load()) - t.Lease/3 }
		for left() > 0 {
			if !sleep(ctx, left()) {
				return
			}
		}
		lost()
	}()

	fenced := database.WithFence(ctx, lockRow("turns", t.holder, errTurnLost, lost))
	for again := true; again; {
		work(fenced, t.Key, kicks)
		err := context.Cause(ctx)
		if err == nil {
			err = Persist(ctx, func() (err error) {
				again, err = t.leaveUnlessKicked(ctx)
				return err
			})
		}
		if errors.Is(err, errTurnLost) {
			return err
		} else if err != nil {
			brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_, _ = t.DB.Exec(brief, `DELETE FROM turns WHERE holder = $1`, t.holder) // Otherwise the row runs out.
			cancel()
			return err
		}
	}
	return nil
}

func (t *turn) leaveUnlessKicked(ctx context.Context) (kicked bool, err error) {
	left, err := t.DB.Exec(ctx, `DELETE FROM turns WHERE holder = $1 AND NOT again`, t.holder)
	if err != nil || left.RowsAffected() > 0 {
		return false, err
	}
	kept, err := t.DB.Exec(ctx, `UPDATE turns SET again = false WHERE holder = $1`, t.holder)
	if err == nil && kept.RowsAffected() == 0 {
		err = errTurnLost
	}
	return true, err
}

// lockRow is a fence that holds the holder's row for the length of a transaction.
func lockRow(table, holder string, gone error, lost func()) database.Fence {
	return func(ctx context.Context, tx pgx.Tx) error {
		found, err := tx.Exec(ctx, `SELECT FROM `+table+` WHERE holder = $1 FOR KEY SHARE`, holder)
		if err == nil && found.RowsAffected() == 0 {
			lost()
			return gone
		}
		return err
	}
}
