package transport

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// GitHub asks for a minute's pause when it names no time.
	defaultLimitWait = time.Minute
	// No forge has a longer window, so a wild header cannot silence Sluice for good.
	maxLimitWait = time.Hour
)

// readLimit says when a failed call may be made again, if the forge tells, and
// whether a rate limit caused the failure. GitHub also reports limits as 403.
func readLimit(response *http.Response, message string) (retryAt time.Time, isLimit bool) {
	header := response.Header
	exhausted := cmp.Or(header.Get("X-RateLimit-Remaining"), header.Get("RateLimit-Remaining")) == "0"
	wait, told := askedWait(header, exhausted)
	isLimit = response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusForbidden && (told || exhausted || strings.Contains(strings.ToLower(message), "rate limit"))
	if !told {
		if !isLimit {
			return time.Time{}, false
		}
		wait = defaultLimitWait
	}
	return time.Now().Add(min(max(wait, time.Second), maxLimitWait)), isLimit
}

// askedWait measures from the reply's Date, since the two clocks may differ.
func askedWait(header http.Header, exhausted bool) (time.Duration, bool) {
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return at.Sub(now), true
	}
	reset := cmp.Or(header.Get("X-RateLimit-Reset"), header.Get("RateLimit-Reset"))
	if epoch, err := strconv.ParseInt(reset, 10, 64); err == nil && exhausted {
		return time.Unix(epoch, 0).Sub(now), true
	}
	return 0, false
}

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
	// slots are the times of the last Calls requests.
	slots []time.Time
}

func newPacer(quotas []Quota) *pacer {
	p := &pacer{}
	for _, quota := range quotas {
		p.windows = append(p.windows, &window{Quota: quota})
	}
	return p
}

// book returns the time from which all quotas allow request, and takes that slot
// if it is near.
func (p *pacer) book(request *http.Request) (slot time.Time, booked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot = time.Now()
	var counting []*window
	for _, w := range p.windows {
		if !w.Counts(request) {
			continue
		}
		counting = append(counting, w)
		if len(w.slots) == w.Calls && w.slots[0].Add(w.Per).After(slot) {
			slot = w.slots[0].Add(w.Per)
		}
	}
	if time.Until(slot) > maxPaceWait {
		return slot, false
	}
	for _, w := range counting {
		if w.slots = append(w.slots, slot); len(w.slots) > w.Calls {
			w.slots = w.slots[1:]
		}
	}
	return slot, true
}
