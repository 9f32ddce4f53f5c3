package github

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// endpoints say where a server's APIs are, and how fast they may be called.
type endpoints struct {
	rest    *url.URL
	graphQL string
	quotas  []transport.Quota
}

// GitHub's "Rate limits for the REST API" caps content creation without saying
// what counts. Every write is held to the minute's cap, and new comments and
// reactions to the hour's. Enterprise Server has no limits by default.
var hostedQuotas = []transport.Quota{
	{Calls: 80, Per: time.Minute, Counts: func(r *http.Request) bool {
		return r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/repos/")
	}},
	{Calls: 500, Per: time.Hour, Counts: func(r *http.Request) bool {
		return r.Method == http.MethodPost && (strings.HasSuffix(r.URL.Path, "/comments") || strings.HasSuffix(r.URL.Path, "/reactions"))
	}},
}

func endpointsOf(address site.Site) (endpoints, error) {
	hosted := address.Host == "github.com" || strings.HasSuffix(address.Host, ".ghe.com")
	apiOfHosted := address.Host == "api.github.com" || hosted && strings.HasPrefix(address.Host, "api.")
	if apiOfHosted || strings.HasSuffix(address.URL, "/api/v3") {
		return endpoints{}, errors.New("the URL must be the web address, not the API's")
	}
	if hosted {
		rest := &url.URL{Scheme: "https", Host: "api." + address.Host, Path: "/"}
		return endpoints{rest: rest, graphQL: rest.String() + "graphql", quotas: hostedQuotas}, nil
	}
	rest, err := url.Parse(address.URL + "/api/v3/")
	return endpoints{rest: rest, graphQL: address.URL + "/api/graphql"}, err
}

// client makes a new go-github client, which is cheap. A kept one would hold
// rate limits of its own beside the transport's.
func (e endpoints) client(access credential) *gh.Client {
	client := gh.NewClient(access.http).WithAuthToken(access.token.Reveal())
	client.BaseURL = e.rest
	client.UserAgent = "sluice"
	return client
}
