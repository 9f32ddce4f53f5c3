package cluster

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// claim is this process's hold on a turn or a lease. It is renewed until it is dropped.
type claim struct {
	holder string
	// until is counted from before the database was asked, so the row lasts longer.
	until atomic.Pointer[time.Time]
	// lost is called when the row is found to be another's.
	lost func()
}

func newHolder() string { return rand.Text() }

func (n *node) hold(holder string, asked time.Time, lost func()) *claim {
	c := &claim{holder: holder, lost: lost}
	c.until.Store(new(asked.Add(n.Lease)))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.claims[holder] = c
	return c
}

func (n *node) drop(c *claim) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.claims, c.holder)
}

// workOn keeps a job from being rescued until done is called.
func (n *node) workOn(job int64) (done func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.jobs[job]++
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.jobs[job]--; n.jobs[job] == 0 {
			delete(n.jobs, job)
		}
	}
}

const beatInterval = time.Second

// connect gives a connection outside the pool, which busy transactions cannot use up.
func (n *node) connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, n.DB.Config().ConnConfig)
}

func (n *node) beatUntilDone(ctx context.Context) {
	var conn *pgx.Conn
	for reached := true; ; {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(n.Lease/3, 2*lastWord))
		var err error
		if conn == nil {
			conn, err = n.connect(attempt)
		}
		if err == nil {
			if err = n.beat(attempt, conn); err != nil {
				_ = conn.Close(attempt) // It is of no more use either way.
				conn = nil
			}
		}
		cancel()
		if err != nil && reached {
			n.Logger.Error("the database cannot be reached", "error", err)
		} else if err == nil && !reached {
			n.Logger.Info("the database is back")
		}
		if reached = err == nil; !sleep(ctx, beatInterval) {
			break
		}
	}
	if conn != nil {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = conn.Exec(brief, `DELETE FROM members WHERE id = $1`, n.id) // Otherwise the row runs out.
		_ = conn.Close(brief)
	}
}

// A row that another transaction has locked is left for the next beat, so that none holds up the rest.
const renew = `
WITH member AS (
	INSERT INTO members (id, name, pools, jobs, until) VALUES ($1, $2, $3, $4, now() + $6::interval)
	ON CONFLICT (id) DO UPDATE SET jobs = excluded.jobs, until = excluded.until
), turn AS (
	UPDATE turns SET until = now() + $6::interval
	WHERE holder IN (SELECT holder FROM turns WHERE holder = ANY ($5) FOR NO KEY UPDATE SKIP LOCKED) RETURNING holder
), lease AS (
	UPDATE leases SET until = now() + $6::interval
	WHERE holder IN (SELECT holder FROM leases WHERE holder = ANY ($5) FOR NO KEY UPDATE SKIP LOCKED) RETURNING holder
)
SELECT ARRAY(SELECT holder FROM turn UNION ALL SELECT holder FROM lease),
	ARRAY(SELECT unnest($5::text[]) EXCEPT SELECT holder FROM turns EXCEPT SELECT holder FROM leases)`

func (n *node) beat(ctx context.Context, conn *pgx.Conn) error {
	n.mu.Lock()
	claims, jobs := maps.Clone(n.claims), slices.AppendSeq([]int64{}, maps.Keys(n.jobs))
	n.mu.Unlock()
	var renewed, gone []string
	until := time.Now().Add(n.Lease)
	holders := slices.AppendSeq([]string{}, maps.Keys(claims))
	if err := conn.QueryRow(ctx, renew, n.id, n.name, n.pools, jobs, holders, n.Lease).Scan(&renewed, &gone); err != nil {
		return err
	}
	for _, holder := range renewed {
		claims[holder].until.Store(&until)
	}
	for _, holder := range gone {
		claims[holder].lost()
	}
	return nil
}
