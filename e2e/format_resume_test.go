package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/datadir"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/internal/testing/testtools"
	"github.com/sluice/sluice/vcs"
)

// Each archive is what TestWriteThisFormatsArchives left under its release, and is never written again.
func TestWorkGoesOnFromWhatEveryFormatStored(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		testtools.LeftOut(t, "the archives' plans were made on linux/amd64")
		t.SkipNow()
	}
	for format := 1; format <= datadir.Format; format++ {
		t.Run(fmt.Sprint(format, "/embedded"), func(t *testing.T) {
			t.Parallel()
			// The two have one forge address, so they take turns.
			at := installation{format, "embedded"}
			t.Run("directory", func(t *testing.T) {
				h := at.open(t)
				h.sluice.start()
				wantText(t, printed(t, "cat", at.path("data/format")), string(datadir.Stamp()))
				h.findRecords()
				h.findLogs()
				h.recoverFromJournal()
				h.finish()
			})
			t.Run("backup", func(t *testing.T) {
				h := at.open(t)
				restored := testtools.DataDir(t)
				printed(t, "tar", "-xzf", at.path("backup.tar.gz"), "-C", restored)
				h.sluice.args = append(h.sluice.args, "--data-dir", restored)
				h.sluice.start()
				h.findRecords()
				h.later.say(author, "apply", "Did not apply", "restored from a backup")
				h.sluice.operate(0, "unfreeze")
				// A backup has no journal, so the backend's lock is released by hand.
				h.backend.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "UNLOCK", "/cut", nil))
				h.cut.say(author, "recover --as-is", "**Recovered** `cut`")
				h.finish()
			})
		})
		t.Run(fmt.Sprint(format, "/", shared), func(t *testing.T) {
			t.Parallel()
			at := installation{format, shared}
			h, database := at.open(t), newDatabase(t)
			printed(t, postgresProgram(t, "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", at.path("dump.sql"), database)
			at.share(h.sluice, database)
			h.sluice.start()
			h.findRecords()
			h.findLogs()
			h.recoverFromJournal()
			h.finish()
		})
	}
}

// history is what makeHistory left.
type history struct {
	*team
	at                         installation
	holder, queued, later, cut *pull
}

func (i installation) open(t *testing.T) history {
	if _, err := os.Stat(i.archive()); err != nil {
		t.Fatalf("%v; docs/compatibility.md says how to write it", err)
	}
	h := history{team: i.newTeam(t), at: i}
	printed(t, "tar", "-xzf", i.archive(), "-C", i.path(""))
	i.restoreProviders(t)
	must(t, os.WriteFile(i.path("tmp/passed"), nil, 0o600))
	var backend savedBackend
	text, err := os.ReadFile(i.path("backend.json"))
	must(t, errors.Join(err, json.Unmarshal(text, &backend)))
	h.backend.mu.Lock()
	h.backend.states, h.backend.locks = backend.States, backend.Locks
	h.backend.mu.Unlock()
	h.repo, err = forgetest.Load(t.Context(), h.world, h.options.WebhookURL)
	must(t, err)
	pullAt := func(number int) *pull {
		p := &pull{team: h.team, number: number}
		p.read = len(p.see().replies)
		return p
	}
	h.holder, h.queued, h.later, h.cut = pullAt(1), pullAt(2), pullAt(3), pullAt(4)
	return h
}

// restoreProviders fills the archive's empty programs from the mirror. The cache knows a file by its size and time.
func (i installation) restoreProviders(t *testing.T) {
	must(t, filepath.WalkDir(i.path(""), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !isProvider(path) || !strings.HasPrefix(path, i.path("data")) {
			return err
		}
		originals, _ := filepath.Glob(i.path("plugins/*/*/*/*/*/" + entry.Name()))
		if len(originals) != 1 {
			return fmt.Errorf("the archive needs %s in the provider mirror", entry.Name())
		}
		info, err := entry.Info()
		must(t, err)
		must(t, os.Chmod(path, 0o700))
		printed(t, "cp", originals[0], path)
		must(t, os.Chmod(path, info.Mode()))
		return os.Chtimes(path, info.ModTime(), info.ModTime())
	}))
}

func (h history) locks() []api.Lock {
	locks := itemsAt[api.Lock](h.sluice, "/locks")
	slices.SortFunc(locks, func(a, b api.Lock) int { return strings.Compare(a.Holder.Stack, b.Holder.Stack) })
	return locks
}

func (h history) applies() []api.RunSummary {
	return slices.DeleteFunc(itemsAt[api.RunSummary](h.sluice, "/runs"), func(run api.RunSummary) bool { return run.Op != "apply" })
}

func (h history) findRecords() {
	h.cut.awaitReply("Was interrupted")
	wantLines(h.T, h.locks(), lockLine,
		"app #1 applied=true applying=false then #2", "cut #4 applied=true applying=true", "later #3 applied=false applying=false")
	wantLines(h.T, h.applies(), runLine, "#4 apply cut interrupted", "#1 apply app succeeded")
	wantText(h.T, h.sluice.page("/api/v1/audit"), `"action":"apply"`, `"user":"`+author+`"`)
	findLedger(h.sluice)
}

func (h history) findLogs() {
	run := "/api/v1/runs/" + h.applies()[1].ID
	wantText(h.T, h.sluice.page(run+"/log/raw"), "terraform_data.migrate: Creation complete", "Apply complete!")
	wantText(h.T, h.sluice.page(run+"/plan"), "terraform_data.main", "two")
}

func (h history) recoverFromJournal() {
	h.cut.awaitComment("#### Interrupted applies", "create `terraform_data.gate`")
	h.cut.say(author, "recover", "**Recovered** `cut`", "released the backend's lock")
	wantNoText(h.T, h.cut.awaitComment(row("cut", "planned"), "random_pet.after will be created"), "random_pet.before will be created")
}

// finish applies all that is left.
func (h history) finish() {
	h.later.applyAgainIfNeeded("later")
	h.cut.applyAgainIfNeeded("cut")
	h.holder.merge(forgetest.MergeCommit)
	wantNoText(h.T, h.queued.awaitComment(row("app", "planned"), "terraform_data.next will be created"), "terraform_data.main will be", "terraform_data.migrate will be")
	h.queued.applyAgainIfNeeded("app")
	wantLines(h.T, h.locks(), lockLine,
		"app #2 applied=true applying=false", "cut #4 applied=true applying=false", "later #3 applied=true applying=false")
	findLedger(h.sluice)
}

// applyAgainIfNeeded has a stack applied. A plan that is gone, or is no longer trusted, may be made and approved again.
func (p *pull) applyAgainIfNeeded(stack string) {
	p.Helper()
	done := func(s seen) bool { return strings.Contains(s.live.Body, row(stack, "applied")) }
	for range 2 {
		p.awaitComment(row(stack, "planned"))
		p.say(author, "apply")
		if s := p.see(); done(s) {
			p.awaitStatuses(vcs.Success, vcs.Success)
			return
		}
		p.Logf("%s was not applied at once: %s", stack, p.see().replies[p.read-1])
		p.say(author, "plan", "**Planned**")
		p.approve(reviewer)
	}
	p.Fatalf("%s was not applied; the page has %s", stack, p.see())
}
