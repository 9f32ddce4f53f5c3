package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/journal"
)

const (
	// startTimeout is how long an engine may take from its start to asking for the lock.
	startTimeout = 30 * time.Second
	// missedSigns is how many signs of life a supervisor on a busy machine may be behind with.
	missedSigns = 5
)

// lockClaim describes a lock that a run may have taken.
type lockClaim struct {
	Who       string    `json:"who"`
	Operation string    `json:"operation"`
	From      time.Time `json:"from"`
	Until     time.Time `json:"until"`
}

func (c lockClaim) covers(lock backend.Lock) bool {
	return lock.ID != "" && lock.Who == c.Who && lock.Operation == c.Operation && !lock.Created.Before(c.From) && !lock.Created.After(c.Until)
}

func claimOf(account journal.Account) lockClaim {
	claim := lockClaim{Who: account.Who, Operation: engine.ApplyOperation, From: account.Began, Until: account.FirstEvent}
	if claim.Until.IsZero() {
		claim.Until = cmp.Or(account.LastSign, account.Began).Add(missedSigns * journal.SignInterval)
	}
	return claim
}

// locking makes a call that takes the backend's lock, such that a later recovery can tell that lock.
func (c *recovery) locking(operation string, call func() error) error {
	now := time.Now()
	c.progress.Locks = append(c.progress.Locks, lockClaim{Who: journal.LockHolder(), Operation: operation, From: now, Until: now.Add(startTimeout)})
	if err := c.saveProgress(); err != nil {
		return err
	}
	err := call()
	c.progress.Locks[len(c.progress.Locks)-1].Until = time.Now()
	return cmp.Or(err, c.saveProgress())
}

// freeLock releases the backend's lock if a dead run of this apply has it, and fails if another does.
func (c *recovery) freeLock(ctx context.Context, s *stateAccess) error {
	// All those runs are dead by now, and so have taken no later lock.
	claims, dead := slices.Clone(c.progress.Locks), time.Now()
	if c.account != nil {
		claims = append(claims, claimOf(*c.account))
	}
	lock, err := c.findLock(ctx, s)
	if lock == nil || err != nil {
		return err
	}
	if lock.Created.After(dead) || !slices.ContainsFunc(claims, func(claim lockClaim) bool { return claim.covers(*lock) }) {
		return foreignLock(*lock)
	}

	c.log.Printf("releasing the dead run's lock %q", lock.ID)
	c.progress.Report.Unlocked = c.progress.Report.Unlocked || lock.Operation == engine.ApplyOperation
	if err := c.saveProgress(); err != nil {
		return err
	}
	unlockErr := s.unlock(ctx, *lock)
	switch still, err := c.findLock(ctx, s); {
	case still == nil || err != nil:
		return err
	case still.ID != lock.ID:
		return foreignLock(*still)
	}
	return failure.Wrap(unlockErr, "the backend did not release the dead run's lock %.60q; release it by hand, and recover again", lock.ID)
}

func (c *recovery) findLock(ctx context.Context, s *stateAccess) (lock *backend.Lock, err error) {
	err = c.locking(engine.ProbeOperation, func() (err error) {
		if lock, err = s.cli.ProbeLock(ctx); err != nil {
			return failure.Wrap(err, "cannot tell whether the state is locked; check the backend and its credentials, and recover again")
		}
		if lock == nil || lock.Who != "" || s.backend.Type != "http" {
			return nil
		}
		own := backend.Lock{ID: rand.Text(), Operation: engine.ProbeOperation, Who: journal.LockHolder(), Created: time.Now().UTC()}
		if held, err := (backend.HTTPLocks{Backend: s.backend}).Holder(ctx, own); err != nil {
			c.log.Printf("cannot ask the backend who holds its lock: %v", err)
		} else {
			lock = held
		}
		return nil
	})
	return lock, err
}

func (s *stateAccess) unlock(ctx context.Context, lock backend.Lock) error {
	if s.backend.Type != "http" {
		return s.cli.ForceUnlock(ctx, lock.ID)
	}
	err := backend.HTTPLocks{Backend: s.backend}.Release(ctx, lock)
	// An answer stands. Only where there was none may the engine know better how to connect.
	if _, unreached := errors.AsType[*url.Error](err); unreached {
		return s.cli.ForceUnlock(ctx, lock.ID)
	}
	return err
}

func foreignLock(lock backend.Lock) error {
	if lock.Who == "" {
		return failure.New("the state is locked, and the backend does not say by whom (id %.60q); make sure that nobody uses it, release the lock by hand, and recover again", lock.ID)
	}
	return failure.New("the state is locked by %.60q (%.24q, since %s, id %.40q), not by the interrupted apply; wait for it or have it released, and recover again",
		lock.Who, lock.Operation, lock.Created.UTC().Format(time.RFC3339), lock.ID)
}
