package transport

import (
	"net/http"
	"sync"
	"time"
)

// A longer wait is handed to the caller, whose queue survives a restart.
const maxPaceWait = 5 * time.Second

// Quota allows Calls requests of one kind in any span of Per, in bursts too.
type Quota struct {
	Calls  int
	Per    time.Duration
	Counts func(*http.Request) bool
}

type pacer struct {
	mu      sync.Mutex
	windows []*window
}

type window struct {
	Quota
	// turns are the times of the last Calls requests.
	turns []time.Time
}

func newPacer(quotas []Quota) *pacer {
	p := &pacer{}
	for _, quota := range quotas {
		p.windows = append(p.windows, &window{Quota: quota})
	}
	return p
}

// book gives the time from which all quotas allow request, and takes that turn
// if it is near.
func (p *pacer) book(request *http.Request) (turn time.Time, booked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	turn = time.Now()
	var counting []*window
	for _, w := range p.windows {
		if !w.Counts(request) {
			continue
		}
		counting = append(counting, w)
		if len(w.turns) == w.Calls && w.turns[0].Add(w.Per).After(turn) {
			turn = w.turns[0].Add(w.Per)
		}
	}
	if time.Until(turn) > maxPaceWait {
		return turn, false
	}
	for _, w := range counting {
		if w.turns = append(w.turns, turn); len(w.turns) > w.Calls {
			w.turns = w.turns[1:]
		}
	}
	return turn, true
}
