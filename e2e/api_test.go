package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/testing/forgetest"
)

// cli runs a command against the server.
func (s *sluice) cli(args ...string) string {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), binary, args...)
	command.Env = []string{"SLUICE_URL=" + s.url, "SLUICE_API_TOKEN=" + apiToken}
	out, err := command.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%v: %s", err, out)
	}
	return string(out)
}

// described makes calls whose answers have to fit the server's own OpenAPI file.
type described struct {
	*team
	doc *openapi3.T
}

// call puts arg in the route's one parameter, or else after it.
func (d described) call(method, route, arg, body string, status int, want ...string) {
	d.Helper()
	path := strings.NewReplacer("{id}", arg, "{pull}", arg).Replace(route)
	if path == route {
		path += arg
	}
	code, text := d.sluice.call(method, api.Root+path, http.Header{"Authorization": {"Bearer " + apiToken}}, strings.NewReader(body))
	responses := d.doc.Paths.Value(route).GetOperation(method).Responses
	response := responses.Default()
	if status == http.StatusOK {
		response = responses.Status(status)
	}
	var value any
	must(d.T, json.Unmarshal([]byte(text), &value))
	if err := response.Value.Content.Get("application/json").Schema.Value.VisitJSON(value); err != nil || code != status {
		d.Fatalf("%s %s gave %d, %v:\n%s", method, path, code, err, text)
	}
	wantText(d.T, text, want...)
}

func (d described) get(route, arg string, want ...string) {
	d.Helper()
	d.call(http.MethodGet, route, arg, "", http.StatusOK, want...)
}

func fromJSON[T any](t *team, text string) (value T) {
	t.Helper()
	must(t.T, json.Unmarshal([]byte(text), &value))
	return value
}

func TestAnOperatorsDayThroughTheAPIAndTheCommandLine(t *testing.T) {
	onOneForge(t, func(t *team) {
		t.begin(with(t.app("one"), "sluice.yaml", noRequirements))
		doc, err := openapi3.NewLoader().LoadFromData([]byte(t.sluice.page(api.Root + "/openapi.json")))
		must(t.T, err)
		d := described{t, doc}
		wantText(t.T, t.sluice.cli("locks")+t.sluice.cli("runs"), "No lock is held", "No run matches")
		first := t.open(t.app("two"))
		first.awaitPlan()
		second := t.open(t.app("three"))
		second.awaitPlan("locked by")

		wantText(t.T, t.sluice.cli("freeze", "year", "end"), "Applies are frozen")
		d.call(http.MethodPut, "/freeze", "", `{"reason": "typo"}`, http.StatusBadRequest, "Give frozen")
		first.say(author, "apply", "has frozen all applies (year end)")
		d.get("/overview", "", `"frozen":true`, "locked by #1")
		wantText(t.T, t.sluice.cli("unfreeze"), "can start again")
		d.get("/freeze", "", `"frozen":false`)
		first.say(author, "apply", applied)
		first.comment(author, "thanks")

		wantText(t.T, t.sluice.cli("locks"), "app ", "#1 ", " applied ", "#2")
		lock := fromJSON[api.Page[api.Lock]](t, t.sluice.cli("locks", "--json")).Items[0]
		d.get("/locks", "", lock.State)
		d.get("/repos", "", lock.Holder.Pull.Repo)
		d.get("/stacks", "", `"engine":"terraform 1.`, `"outcome":"succeeded"`)
		d.get("/ledger", "?state=none", `"items":[]`)
		d.get("/pulls", "", `"settled":1`)
		d.get("/pulls/{pull}", lock.Holder.Pull.Repo+"/2", `"state":"waiting"`, "it is locked by #1")

		runs := fromJSON[api.Page[api.RunSummary]](t, t.sluice.cli("runs", "--json", "--user", author, "--state", "succeeded")).Items
		if len(runs) != 1 || runs[0].Op != "apply" {
			t.Fatalf("the author's runs are %+v", runs)
		}
		apply := runs[0].ID
		wantText(t.T, t.sluice.cli("runs", "--limit", "1"), "--before")
		wantText(t.T, t.sluice.cli("runs", "--state", "lost"), "exit status 1", "state must be one of queued")
		d.get("/runs", "?stack=app", apply)
		d.get("/runs/{id}", apply, `"name":"apply"`)
		d.get("/runs/{id}/plan", apply, "terraform_data.main")
		d.get("/runs/{id}/progress", apply, "terraform_data.main")
		d.get("/runs/{id}/log", apply, "Apply complete", `"ended":true`)
		wantText(t.T, t.sluice.page(api.Root+"/runs/"+apply+"/log/stream"), "data: ", "Apply complete")
		wantText(t.T, t.sluice.page(api.Root+"/runs/"+apply+"/log/raw"), "Apply complete")
		d.call(http.MethodGet, "/runs/{id}", "unknown", "", http.StatusNotFound, "no such run")
		d.call(http.MethodGet, "/runs", "?limit=many", "", http.StatusBadRequest, "whole number")
		d.call(http.MethodPost, "/runs/{id}/cancel", apply, "", http.StatusConflict, "has ended")

		release := func(number int) string {
			return fmt.Sprintf(`{"state": %q, "repo": %q, "number": %d, "note": "for a hotfix"}`, lock.State, lock.Holder.Pull.Repo, number)
		}
		d.call(http.MethodPost, "/locks/release", "", release(2), http.StatusConflict, "is now held by")
		faults := t.world.(forgetest.Faults)
		faults.SetDown(true)
		first.approve(reviewer)
		t.awaitLog("events wait")
		d.call(http.MethodPost, "/locks/release", "", release(1), http.StatusOK)
		until(t.T, func() string {
			if strings.Contains(t.sluice.cli("locks"), "#1") {
				return "the lock to be released while the forge is down"
			}
			return ""
		})
		faults.SetDown(false)
		first.awaitReply("**Unlocked** `app`", "for a hotfix")
		second.awaitComment(row("app", "planned"))
		d.get("/audit", "", `"action":"freeze"`, `"action":"unlock"`, "has frozen all applies", `"outcome":"succeeded"`)
		d.get("/deliveries", "", "queued the plans of 1 stack", "the comment is not a command", "apply by author")
	})
}
