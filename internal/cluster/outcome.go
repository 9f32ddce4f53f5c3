package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
)

var tooManyLost = runspec.Result{
	Outcome: runspec.Failed,
	Error:   fmt.Sprintf("%d workers were lost, one after the other, while they had this run; look at their logs and their memory, and comment again", planAttempts),
}

// stateKey is short enough for an index, whatever a repository calls its state.
func stateKey(spec runspec.Spec) string {
	if spec.State == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(spec.State)))
}

func isUniqueViolation(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == "23505"
}

func (n *node) seal(run string, result runspec.Result) ([]byte, error) {
	text, err := json.Marshal(result)
	return n.vault.Seal("result of "+run, text), err
}

func (n *node) unseal(run string, sealed []byte) (result runspec.Result, err error) {
	text, err := n.vault.Unseal("result of "+run, sealed)
	if err == nil {
		err = json.Unmarshal(text, &result)
	}
	return result, err
}

// Outcome gives what has come of a run that has no result on record, or reports
// false while it is queued or a worker has it. It asks lost about an apply or an
// edit that had begun when its worker fell silent. The caller has the run's turn.
func (r *Replica) Outcome(ctx context.Context, run store.Run, lost func(context.Context, runspec.Spec) (runspec.Result, error)) (runspec.Result, bool, error) {
	for id := run.Spec.ID; ; {
		var sealed []byte
		var begun, silent bool
		var worker string
		err := r.DB.QueryRow(ctx, `SELECT result, begun, worker, until < now() AND `+settled+` FROM leases WHERE run = $2`, r.Lease, id).
			Scan(&sealed, &begun, &worker, &silent)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			var queued bool
			if queued, err = r.keepQueued(ctx, run); queued {
				return runspec.Result{}, false, err
			}
		case err != nil:
		case sealed != nil:
			result, err := r.unseal(id, sealed)
			return result, true, err
		case !silent:
			return runspec.Result{}, false, nil
		case begun:
			r.Logger.Error("a worker was lost during a run that is never made again", "run", id, "worker", worker)
			err = r.giveUp(ctx, run.Spec, lost)
		default:
			r.Logger.Warn("a worker was lost, and its run goes back to the queue", "run", id, "worker", worker)
			_, err = r.DB.Exec(ctx, `DELETE FROM leases WHERE run = $1 AND until < now() AND result IS NULL AND NOT begun`, id)
		}
		if err != nil {
			return runspec.Result{}, false, err
		}
	}
}

// keepQueued sees to a run that no worker has. Unless it stays queued, it gets a lease that is born ended.
func (r *Replica) keepQueued(ctx context.Context, run store.Run) (bool, error) {
	var job int64
	var exhausted bool
	err := r.DB.QueryRow(ctx, `
		SELECT id, state = 'discarded' AND max_attempts > 1 FROM river_job
		WHERE kind = 'run' AND args @> jsonb_build_object('run', $1::text) ORDER BY id DESC LIMIT 1`, run.Spec.ID).Scan(&job, &exhausted)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return false, err
	}
	result := tooManyLost
	if run.Stop {
		result = runspec.Result{Outcome: runspec.Cancelled, Error: "the run was cancelled"}
	} else if !exhausted {
		// An apply gets here only if no supervisor was ever started for it. The job is unique.
		again := jobFor(run.Spec, 0)
		_, err := r.inserter.Insert(ctx, again.Args, again.InsertOpts)
		return true, err
	}
	sealed, err := r.seal(run.Spec.ID, result)
	if err != nil {
		return false, err
	}
	_, err = r.DB.Exec(ctx, `
		WITH ended AS (INSERT INTO leases (run, holder, worker, until, result) VALUES ($1, $2, '', now(), $3) ON CONFLICT DO NOTHING RETURNING 1)
		DELETE FROM river_job WHERE id = $4 AND state = 'available' AND EXISTS (SELECT FROM ended)`, run.Spec.ID, newHolder(), sealed, job)
	return false, err
}

// giveUp first takes the lease from its worker, so that the journal which lost reads is the last.
func (r *Replica) giveUp(ctx context.Context, spec runspec.Spec, lost func(context.Context, runspec.Spec) (runspec.Result, error)) error {
	holder := newHolder()
	taken, err := r.DB.Exec(ctx, `UPDATE leases SET holder = $2 WHERE run = $1 AND until < now() AND result IS NULL`, spec.ID, holder)
	if err != nil || taken.RowsAffected() == 0 {
		return err
	}
	result, err := lost(ctx, spec)
	if err != nil {
		return err
	}
	sealed, err := r.seal(spec.ID, result)
	if err == nil {
		_, err = r.DB.Exec(ctx, `UPDATE leases SET result = $2, writes = NULL WHERE holder = $1`, holder, sealed)
	}
	return err
}

// ForgetLease is for a run whose result is on record.
func (r *Replica) ForgetLease(ctx context.Context, run string) error {
	_, err := r.DB.Exec(ctx, `DELETE FROM leases WHERE run = $1 AND result IS NOT NULL`, run)
	return err
}
