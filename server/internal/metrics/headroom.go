package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/vcs"
)

var (
	limitLeft = describe("sluice_forge_rate_limit_remaining", "Calls left of a forge's rate limit; the lowest, if there are several.", "forge", "resource")
	limitSize = describe("sluice_forge_rate_limit", "Calls that this rate limit allows in its window.", "forge", "resource")
)

type limit struct{ forge, resource string }

// headroom keeps the lowest allowance until its window ends, since answers
// overtake each other and each installation of an App has its own.
type headroom struct {
	mu     sync.Mutex
	lowest map[limit]vcs.Allowance
}

func (h *headroom) note(forge string, told vcs.Allowance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := limit{forge, told.Resource}
	if known := h.lowest[key]; told.Remaining <= known.Remaining || time.Now().After(known.Reset) {
		h.lowest[key] = told
	}
}

// Describe is silent, which lets the series come and go.
func (*headroom) Describe(chan<- *prometheus.Desc) {}

func (h *headroom) Collect(out chan<- prometheus.Metric) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, allowance := range h.lowest {
		if renewed := !allowance.Reset.IsZero() && time.Now().After(allowance.Reset); renewed {
			allowance.Remaining = allowance.Limit
			if allowance.Limit == 0 {
				continue
			}
		}
		gauge(out, limitLeft, float64(allowance.Remaining), key.forge, key.resource)
		if allowance.Limit > 0 {
			gauge(out, limitSize, float64(allowance.Limit), key.forge, key.resource)
		}
	}
}
