package contract

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"github.com/sluice/sluice/vcs"
)

// Interceptor stands between the adapter and the forge, for quirks that the
// forge does not show. What has no route goes to Upstream.
type Interceptor struct {
	*http.ServeMux
	Upstream http.Handler
}

// Intercept reconnects the adapter through an Interceptor, and gives pull's name there.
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
