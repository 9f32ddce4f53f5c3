package work

import (
	"context"
	"sync"
)

// Handler returns when it has nothing left to do for a key. wakes tells it of news meanwhile.
type Handler[K comparable] = func(ctx context.Context, key K, wakes <-chan struct{})

// Pool runs at most one goroutine for each key, and only while it has work.
type Pool[K comparable] struct {
	ctx    context.Context
	handle Handler[K]

	mu      sync.Mutex
	working map[K]chan struct{}
	group   sync.WaitGroup
}

// NewPool returns a Pool that works until ctx ends.
func NewPool[K comparable](ctx context.Context, handle Handler[K]) *Pool[K] {
	return &Pool[K]{ctx: ctx, handle: handle, working: map[K]chan struct{}{}}
}

// Wake makes sure that the handler looks at key after this call. It does not wait.
func (p *Pool[K]) Wake(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	if wakes, busy := p.working[key]; busy {
		select {
		case wakes <- struct{}{}:
		default:
		}
		return
	}
	wakes := make(chan struct{}, 1)
	p.working[key] = wakes
	p.group.Go(func() {
		for again := true; again; again = p.wokenMeanwhile(key, wakes) {
			p.handle(p.ctx, key, wakes)
		}
	})
}

func (p *Pool[K]) wokenMeanwhile(key K, wakes <-chan struct{}) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-wakes:
		return true
	default:
		delete(p.working, key)
		return false
	}
}

// Wait returns when all work has ended, which the end of the pool's context brings about.
func (p *Pool[K]) Wait() {
	// A Wake that saw the context alive has added its goroutine once it unlocks.
	p.mu.Lock()
	idle := len(p.working) == 0
	p.mu.Unlock()
	if !idle {
		p.group.Wait()
	}
}
