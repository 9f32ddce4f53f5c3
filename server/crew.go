package server

import (
	"context"
	"sync"
)

// crew runs at most one goroutine for each key, and only while it has work.
type crew[K comparable] struct {
	ctx context.Context
	// work returns when it has nothing left to do. kicks tells it of news meanwhile.
	work func(ctx context.Context, key K, kicks <-chan struct{})

	mu      sync.Mutex
	working map[K]chan struct{}
	group   sync.WaitGroup
}

func newCrew[K comparable](ctx context.Context, work func(context.Context, K, <-chan struct{})) *crew[K] {
	return &crew[K]{ctx: ctx, work: work, working: map[K]chan struct{}{}}
}

// kick makes sure that work looks at key after this call. It does not wait.
func (c *crew[K]) kick(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	if kicks, busy := c.working[key]; busy {
		select {
		case kicks <- struct{}{}:
		default:
		}
		return
	}
	kicks := make(chan struct{}, 1)
	c.working[key] = kicks
	c.group.Go(func() {
		for again := true; again; again = c.kickedMeanwhile(key, kicks) {
			c.work(c.ctx, key, kicks)
		}
	})
}

func (c *crew[K]) kickedMeanwhile(key K, kicks <-chan struct{}) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-kicks:
		return true
	default:
		delete(c.working, key)
		return false
	}
}

// wait returns when all work has ended, which the end of the crew's context brings about.
func (c *crew[K]) wait() {
	// A kick that saw the context alive has added its goroutine once it unlocks.
	c.mu.Lock()
	idle := len(c.working) == 0
	c.mu.Unlock()
	if !idle {
		c.group.Wait()
	}
}
