package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/datadir"
	"github.com/sluice/sluice/internal/testing/testtools"
)

// bareDirectory is a data directory of format 1 without its mirrors, caches and working directories.
const bareDirectory = "testdata/data-dir-1.tar.gz"

func TestEveryCommandRefusesANewerDataDirectoryUntouched(t *testing.T) {
	onOneForge(t, func(t *team) {
		s := t.sluice
		printed(t.T, "tar", "-xzf", bareDirectory, "-C", s.dataDir)
		must(t.T, os.WriteFile(filepath.Join(s.dataDir, "format"), []byte("99\n"), 0o600))
		defer testtools.Watch(t.T, s.dataDir)()
		// The directory is looked at before any database is.
		shared := []string{"--data-dir", s.dataDir, "--database-url", "host=" + t.TempDir(), "--encryption-key", encryptionKey}
		for _, args := range [][]string{
			s.args, slices.Concat(s.args, shared), slices.Concat([]string{"doctor"}, s.args[1:]),
			slices.Concat([]string{"worker"}, shared), slices.Concat([]string{"migrate-store"}, shared),
		} {
			wantText(t.T, s.operate(1, args...), s.dataDir+" has format 99, which is newer", "upgrade Sluice")
		}
	})
}

func itemsAt[T any](s *sluice, path string) []T {
	s.t.Helper()
	var page api.Page[T]
	must(s.t, json.Unmarshal([]byte(s.page("/api/v1"+path)), &page))
	return page.Items
}

func wantLines[T any](t *testing.T, items []T, line func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, item := range items {
		got = append(got, line(item))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestABareDataDirectoryOpensWholeAtAnotherPath(t *testing.T) {
	t.Parallel()
	s := newSluice(t, forge(t, "github").Account())
	printed(t, "tar", "-xzf", bareDirectory, "-C", s.dataDir)
	s.args = append(s.args, "--retention", "0")
	s.start()
	findLocks(s)
	findRuns(s)
	findLedger(s)
	findKeptState(s)
	s.stop(syscall.SIGTERM)
}

func lockLine(lock api.Lock) string {
	line := fmt.Sprintf("%s #%d applied=%t applying=%t", lock.Holder.Stack, lock.Holder.Pull.Number, lock.Applied, lock.Apply != "")
	for _, claim := range lock.Queue {
		line += fmt.Sprintf(" then #%d", claim.Pull.Number)
	}
	return line
}

func runLine(run api.RunSummary) string {
	return fmt.Sprintf("#%d %s %s %s", run.Pull.Number, run.Op, run.Stack, run.State)
}

func findLocks(s *sluice) {
	locks := itemsAt[api.Lock](s, "/locks")
	wantLines(s.t, locks, lockLine, "app #1 applied=true applying=false then #2", "cut #3 applied=true applying=true")
	wantText(s.t, s.operate(0, "locks"), "/acme/infra#1", " #2\n")
	wantText(s.t, s.page("/api/v1/pulls/"+locks[0].Holder.Pull.Repo+"/1"), `"applied"`)
}

func findRuns(s *sluice) {
	// The machine went down during the last apply, so this server has to tell its end from the journal.
	until(s.t, func() string {
		if len(itemsAt[api.RunSummary](s, "/runs?state=interrupted")) == 0 {
			return "the apply to count as interrupted"
		}
		return ""
	})
	runs := itemsAt[api.RunSummary](s, "/runs")
	wantLines(s.t, runs, runLine,
		"#3 apply cut interrupted", "#3 plan cut succeeded", "#2 plan app succeeded", "#1 apply app succeeded", "#1 plan app succeeded", "#1 plan app succeeded")
	cut, applied := "/runs/"+runs[0].ID, "/runs/"+runs[3].ID
	wantLines(s.t, itemsAt[api.ResourceProgress](s, cut+"/progress"), func(r api.ResourceProgress) string { return r.Address + " " + r.State },
		"random_pet.after skipped", "random_pet.before done", "terraform_data.gate unknown", "terraform_data.main done")
	wantText(s.t, s.page("/api/v1"+applied+"/log/raw"), "terraform_data.migrate: Creation complete", "Apply complete!")
	wantText(s.t, s.page("/api/v1"+applied+"/plan"), "terraform_data.main", "two")
	wantText(s.t, s.page("/api/v1/audit"), `"action":"apply"`, `"user":"`+author+`"`)
}

func findLedger(s *sluice) {
	locks := itemsAt[api.Lock](s, "/locks")
	state := locks[slices.IndexFunc(locks, func(lock api.Lock) bool { return lock.Holder.Stack == "app" })].State
	wantLines(s.t, itemsAt[api.JobRun](s, "/ledger?state="+url.QueryEscape(state)), func(job api.JobRun) string {
		return fmt.Sprintf("%s #%d %s %s", job.Address, job.Pull.Number, job.By, job.Outcome)
	}, "terraform_data.migrate #1 "+author+" done")
}

func findKeptState(s *sluice) {
	archive, restored := filepath.Join(s.t.TempDir(), "backup.tar.gz"), s.t.TempDir()
	s.operate(0, "backup", archive)
	printed(s.t, "tar", "-xzf", archive, "-C", restored)
	for pattern, want := range map[string]string{
		"states/*/app/default/terraform.tfstate": `"value": "two"`, "format": string(datadir.Stamp()), "backup.json": `"format": `,
	} {
		paths, _ := filepath.Glob(filepath.Join(restored, pattern))
		if len(paths) != 1 {
			s.t.Fatalf("the backup has %q for %s", paths, pattern)
		}
		wantText(s.t, printed(s.t, "cat", paths[0]), want)
	}
}
