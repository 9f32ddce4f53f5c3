package forgetest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/vcs"
)

// The adapters' suites prove something only if the doubles refuse what the
// forges do, which is what these tests show.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withPull(t *testing.T, start func(string) (World, error), webhookURL string) (world World, repo Repo, head string) {
	t.Helper()
	world, err := start(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, world.Close()) })
	repo, err = world.NewRepo(t.Context(), RepoOptions{Name: "infra", Files: Files{"a": "a"}, WebhookURL: webhookURL})
	must(t, err)
	head, err = repo.Push(t.Context(), "change", Files{"b": "b"})
	must(t, err)
	_, err = repo.Open(t.Context(), PullOptions{Branch: "change"})
	must(t, err)
	return world, repo, head
}

type post struct {
	path, body string
	want       int
}

func wantAnswers(t *testing.T, world World, prefix string, posts []post) {
	t.Helper()
	account := world.Account()
	for _, p := range posts {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, account.URL+prefix+p.path, strings.NewReader(p.body))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + account.Token}, "Private-Token": {account.Token}}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != p.want {
			t.Errorf("%s %.80s: got %d, want %d", p.path, p.body, response.StatusCode, p.want)
		}
	}
}

func TestGitHubLimits(t *testing.T) {
	world, _, head := withPull(t, NewGitHub, "")
	status := func(description string) string {
		return `{"state":"pending","context":"c","description":"` + description + `"}`
	}
	posts := []post{
		{"/issues/1/comments", `{"body":"` + strings.Repeat("x", 65537) + `"}`, 422},
		{"/statuses/" + head, status(strings.Repeat("x", 141)), 422},
		{"/statuses/" + head, status("🌊"), 422},
		{"/statuses/" + strings.Repeat("1", 40), status(""), 422},
	}
	for range 1000 {
		posts = append(posts, post{"/statuses/" + head, status(""), 201})
	}
	wantAnswers(t, world, "/api/v3/repos/acme/infra", append(posts, post{"/statuses/" + head, status(""), 422}))
}

func TestGitLabLimits(t *testing.T) {
	world, repo, head := withPull(t, NewGitLab, "")
	status := func(state string, want int) post {
		return post{"/statuses/" + head, fmt.Sprintf(`{"name":"c","ref":"change","state":%q}`, state), want}
	}
	const notes = "/merge_requests/1/notes"
	wantAnswers(t, world, "/api/v4/projects/acme%2Fplatform%2Finfra", []post{
		status("pending", 201), status("pending", 400), status("running", 201), status("running", 400),
		status("pending", 400), status("success", 201), status("pending", 201),
		{"/statuses/" + head, `{"name":"c","state":"success","pipeline_id":1}`, 404},
		{"/statuses/" + head, `{"name":"c","state":"success","description":"` + strings.Repeat("x", 256) + `"}`, 400},
		{notes, `{"body":"` + strings.Repeat("x", maxNoteBytes+1) + `"}`, 400},
		{notes, `{"body":"/approve"}`, 202},
		{notes, `{"body":"` + "```" + `\n/merge\n` + "```" + `\n~~~\n/CLOSE\n~~~"}`, 201},
	})
	page, err := repo.See(t.Context(), 1)
	must(t, err)
	if page.State != vcs.Closed || len(page.Comments) != 1 || page.Comments[0].Body != "```\n/merge\n```\n~~~\n~~~" {
		t.Errorf("after the quick actions: got %+v", page)
	}
}

func TestMutedWebhooksAreLost(t *testing.T) {
	events := make(chan string, 3)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { events <- r.Header.Get("X-GitHub-Event") }))
	defer receiver.Close()
	world, repo, _ := withPull(t, NewGitHub, receiver.URL)
	world.(Faults).MuteWebhooks(true)
	must(t, repo.Approve(t.Context(), 1, Reviewer))
	world.(Faults).MuteWebhooks(false)
	_, err := repo.Comment(t.Context(), 1, Author, "plan")
	must(t, err)
	if first, second := <-events, <-events; first != "pull_request" || second != "issue_comment" {
		t.Errorf("got %s and %s", first, second)
	}
}
