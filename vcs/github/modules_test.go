package github

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/contract"
)

func TestAModuleTokenOnlyReadsAndIsKeptWhileFresh(t *testing.T) {
	t.Parallel()
	var made atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+repoRoute+"/installation", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id": 1}`) })
	routes.HandleFunc("POST /api/v3/app/installations/1/access_tokens", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if asked := strings.TrimSpace(string(body)); asked != `{"permissions":{"contents":"read","metadata":"read"}}` {
			t.Errorf("the App asked for %s", asked)
		}
		life := time.Hour
		if made.Add(1) == 1 {
			life /= 2
		}
		expires, _ := json.Marshal(time.Now().Add(life))
		fmt.Fprintf(w, `{"token": "token-%d", "expires_at": %s}`, made.Load(), expires)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	account := subject(forgetest.NewGitHubApp).World(t).Account()
	f, err := New(Config{URL: server.URL, AppID: account.AppID, AppKey: secret.Value(account.AppKey), WebhookSecret: "s"})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, path := range []string{"acme/a", "acme/a", "Acme/b", "other/a"} {
		token, err := f.ModuleToken(t.Context(), vcs.Repo{Host: f.Traits().Host, Path: path})
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, token.Reveal())
	}
	contract.Equal(t, "the tokens", strings.Join(got, " "), "token-1 token-2 token-2 token-3")
}
