package contract

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

func testOutage(s *Scene, faults forgetest.Faults) {
	pull, head := s.OpenChange()
	remote, err := s.Forge.Remote(s.Ctx, pull.Repo)
	s.Must(err)
	faults.SetDown(true)
	for _, err := range everyNetworkCall(s.Ctx, s.Forge, pull, head) {
		Unavailable(s, err)
	}
	faults.SetDown(false)

	faults.RefuseFetches(true)
	Equal(s, "state after the outage", s.Pull(pull).State, vcs.Open)
	if _, err := s.fetch(remote, pull); err == nil {
		s.Error("a refused fetch succeeded")
	}
	faults.RefuseFetches(false)
	Equal(s, "pull ref", s.clone(pull).git("rev-parse", "refs/pull"), head)
}

func testRateLimit(s *Scene, faults forgetest.Faults) {
	pull, _ := s.OpenChange()
	s.Pull(pull)
	faults.RateLimit(2)
	for range 2 {
		start := time.Now()
		_, err := s.Forge.CreateComment(s.Ctx, pull, "refused")
		retryAt := Unavailable(s, err)
		if !retryAt.After(start) || time.Until(retryAt) > 3*time.Second {
			s.Fatalf("got a retry at %s for a call at %s", retryAt, start)
		}
		<-time.After(time.Until(retryAt))
	}
	posted := s.comment(pull, "posted")
	Equal(s, "comments", s.See(pull).Comments, []vcs.Comment{posted})
}

func testLostReply(s *Scene, faults forgetest.Faults) {
	pull, _ := s.OpenChange()
	s.Pull(pull)
	faults.DropNextCommentReply()
	_, err := s.Forge.CreateComment(s.Ctx, pull, "once")
	Unavailable(s, err)
	Equal(s, "number of comments", len(s.comments(pull)), 1)
}

// Interceptor stands between the adapter and the forge, for quirks that the
// forge does not show. What has no route goes to Upstream.
type Interceptor struct {
	*http.ServeMux
	Upstream http.Handler
}

// Intercept reconnects the adapter through an Interceptor, and returns pull's name there.
func (s *Scene) Intercept(pull vcs.PullID) (Interceptor, vcs.PullID) {
	s.Helper()
	account := s.World.Account()
	forge, err := url.Parse(account.URL)
	s.Must(err)
	interceptor := Interceptor{http.NewServeMux(), httputil.NewSingleHostReverseProxy(&url.URL{Scheme: forge.Scheme, Host: forge.Host})}
	interceptor.Handle("/", interceptor.Upstream)
	server := httptest.NewServer(interceptor)
	s.Cleanup(server.Close)
	account.URL = server.URL + forge.Path
	s.Forge, err = s.subject.Connect(account)
	s.Must(err)
	pull.Repo.Host = s.Forge.Traits().Host
	return interceptor, pull
}

// Reply always answers with the same JSON.
func Reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
