package cluster

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
)

const rescueInterval = 2 * time.Second

// settled is false for one lease after the database has started, in which those who only lost it come back.
const settled = `pg_postmaster_start_time() < now() - $1::interval`

// River itself frees a running job only by its age. This does the same by the
// heartbeats, and leaves it to River's count of attempts whether the job is made again.
const freeLost = `
WITH freed AS (
	UPDATE river_job SET
		state = CASE WHEN attempt < max_attempts THEN 'available' ELSE 'discarded' END::river_job_state,
		finalized_at = CASE WHEN attempt < max_attempts THEN NULL ELSE now() END
	WHERE state = 'running' AND attempted_at < now() - $1::interval AND ` + settled + `
		AND id NOT IN (SELECT unnest(jobs) FROM members WHERE until >= now())
	RETURNING kind, args, state
), turn AS (
	DELETE FROM turns WHERE until < now() RETURNING topic, key
), member AS (
	DELETE FROM members WHERE until < now() - interval '1 hour'
)
SELECT topic, key FROM turn
UNION SELECT $2, args->>'run' FROM freed WHERE kind = 'run' AND state = 'discarded'
UNION SELECT $2, run FROM leases WHERE result IS NULL AND until < now() AND ` + settled

// rescue hands on the work of the processes that have fallen silent.
func (r *Replica) rescue(ctx context.Context) error {
	return pgx.BeginFunc(ctx, r.DB, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, freeLost, r.Lease, Runs) // The rows have the error.
		jobs, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (river.InsertManyParams, error) {
			var job turnJob
			err := row.Scan(&job.Topic, &job.Key)
			return river.InsertManyParams{Args: job}, err
		})
		if err == nil && len(jobs) > 0 {
			_, err = r.inserter.InsertManyTx(ctx, tx, jobs)
		}
		return err
	})
}

// Unserved gives the pool of each queued run whose pool has no living worker.
func (r *Replica) Unserved(ctx context.Context) (map[string]string, error) {
	rows, _ := r.DB.Query(ctx, `
		SELECT args->>'run', pool FROM river_job, substr(queue, strpos(queue, '-') + 1) pool
		WHERE state = 'available' AND kind = 'run' AND pool NOT IN (SELECT unnest(pools) FROM members WHERE until >= now())`) // The rows have the error.
	pools := map[string]string{}
	var run, pool string
	_, err := pgx.ForEachRow(rows, []any{&run, &pool}, func() error {
		pools[run] = pool
		return nil
	})
	return pools, err
}
