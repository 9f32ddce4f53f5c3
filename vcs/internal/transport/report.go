package transport

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/vcs"
)

// report takes a nil response for a call that got no answer.
func (t *transport) report(request *http.Request, response *http.Response, took time.Duration) {
	call := vcs.Call{Forge: t.config.Forge, Took: took}
	if response != nil {
		call.Status, call.Allowance = response.StatusCode, allowanceIn(response.Header)
	}
	vcs.ReportCall(request.Context(), call)
}

func allowanceIn(header http.Header) *vcs.Allowance {
	number := func(name string) (int, bool) {
		n, err := strconv.Atoi(cmp.Or(header.Get("X-RateLimit-"+name), header.Get("RateLimit-"+name)))
		return max(n, 0), err == nil
	}
	remaining, told := number("Remaining")
	if !told {
		return nil
	}
	allowance := &vcs.Allowance{Resource: "rest", Remaining: remaining}
	if header.Get("X-RateLimit-Resource") == "graphql" {
		allowance.Resource = "graphql"
	}
	allowance.Limit, _ = number("Limit")
	if wait, told := askedWait(header, true); told {
		allowance.Reset = time.Now().Add(min(wait, maxLimitWait))
	}
	return allowance
}
