package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/internal/testing/testtools"
	"github.com/sluice/sluice/vcs"
)

var (
	fullDiskStep   = flag.Int64("fulldisk.step", 32, "by how many KiB the room grows between the plans of the full-disk test")
	namesAFullDisk = regexp.MustCompile(`(?i)disk.* is full|no space left on device`)
)

func TestAFullDiskGivesErrorsAndNeedsNoRestart(t *testing.T) {
	onOneForge(t, func(t *team) {
		small, err := t.sluice.onSmallDisk()
		if err != nil {
			testtools.LeftOut(t, "only the store is tested, under a limit on the size of files, since no mount is allowed: "+err.Error())
			t.begin(t.app("one"))
			t.open(files{"README.md": "words"}).loseNoWebhook(fileLimit{t.sluice}, "file too large")
			return
		}
		t.begin(files{"sluice.yaml": unguarded + "stacks: [{dir: app, local_state: true}]\n"})
		p := t.open(files{"app/main.tf": resource("one")})
		p.awaitPlan()
		p.say(author, "apply", anyApplied)
		// The store is left with free pages, so it works while the steps below find no room.
		p.loseNoWebhook(small, "no space left on device")
		p.planInGrowingRoom(small, "two")

		// That is enough to start the supervisor, and too little for the state.
		small.fill()
		small.makeRoom(80 << 10)
		p.say(author, "apply", "Failed to apply")
		p.wantFullDiskNamed()
		small.free()
		small.wantKeptValue("one")

		gate := t.newGate()
		p.push(files{"app/main.tf": resource("three") + gate.code()})
		p.awaitPlan(row("app", "planned"), "three")
		p.comment(author, "apply")
		gate.awaitApply()
		small.fill()
		gate.open()
		p.awaitReply(anyApplied)
		small.free()
		small.wantKeptValue("three")

		p.merge(forgetest.MergeCommit)
		t.open(files{"app/main.tf": resource("four") + gate.code()}).awaitPlan(row("app", "planned"), "1 to change")
		small.wantWholeStoreAndMirror()
	})
}

// The stand-in must work on the machines that never need it, too.
func TestAStoreThatCannotGrowLosesNoWebhook(t *testing.T) {
	onOneForge(t, func(t *team) {
		t.begin(t.app("one"))
		p := t.open(files{"README.md": "words"})
		p.awaitPlan()
		p.loseNoWebhook(fileLimit{t.sluice}, "file too large")
	})
}

// loseNoWebhook sends ever longer comments until the store has no free pages for one.
func (p *pull) loseNoWebhook(d disk, cause string) {
	s := p.sluice
	send := func(n int) (int, string) {
		body := fmt.Sprintf("sluice plan --no%dsuch\n\n%s", n, strings.Repeat("x", 1<<n))
		return s.postSigned(s.account.WebhookSecret, p.commentEvent(author, body, 9000+n))
	}
	d.fill()
	if code, text := s.call(http.MethodGet, "/readyz", nil, nil); code != http.StatusServiceUnavailable || !strings.Contains(text, cause) {
		p.Fatalf("/readyz answers %d %q", code, text)
	}
	const first, last = 12, 20
	n := first
	for ; n <= last; n++ {
		if code, text := send(n); code == http.StatusServiceUnavailable {
			wantText(p.T, text, "deliver it again", cause)
			break
		} else if code != http.StatusAccepted || n == last {
			p.Fatalf("a comment of %d bytes got %d %q", 1<<n, code, text)
		}
	}
	s.page("/api/v1/locks")

	d.free()
	s.page("/readyz")
	for ; n <= last; n++ {
		if code, text := send(n); code != http.StatusAccepted {
			p.Fatalf("with room again, a webhook got %d %q", code, text)
		}
	}
	// A reply too many, to the refused delivery, would put these out of step.
	for n := first; n <= last; n++ {
		p.awaitReply(fmt.Sprintf("no%dsuch", n))
	}
}

// planInGrowingRoom has each of a plan's writes in turn be the one that fails.
func (p *pull) planInGrowingRoom(d *smallDisk, value string) {
	d.fill()
	p.push(files{"app/main.tf": resource(value)})
	if live := p.awaitStatuses(vcs.Failure, vcs.Pending).live.Body; !namesAFullDisk.MatchString(live) {
		p.Fatalf("the cause is not named:\n%s", live)
	}
	for failures := 0; ; failures++ {
		d.fill()
		d.makeRoom(int64(failures+1) * *fullDiskStep << 10)
		p.say(author, "plan")
		if reply := p.see().replies[p.read-1]; strings.Contains(reply, "**Planned**") {
			if p.Logf("%d plans failed", failures); failures == 0 {
				p.Fatal("a plan needed no room")
			}
			p.awaitPlan(row("app", "planned"), value)
			return
		}
		p.wantFullDiskNamed()
	}
}

func (p *pull) wantFullDiskNamed() {
	p.Helper()
	if reply := p.see().replies[p.read-1]; !namesAFullDisk.MatchString(reply) {
		p.Errorf("the cause is not named:\n%s", reply)
	}
}

func (d *smallDisk) wantKeptValue(want string) {
	d.t.Helper()
	var found []string
	must(d.t, filepath.WalkDir(d.path("states"), func(path string, _ os.DirEntry, err error) error {
		if text, readErr := os.ReadFile(path); readErr == nil && strings.HasSuffix(path, ".tfstate") {
			found = append(found, string(text))
		}
		return err
	}))
	if len(found) != 1 || !strings.Contains(found[0], fmt.Sprintf(`"value": %q`, want)) {
		d.t.Fatalf("want one kept state with %q, got %q", want, found)
	}
}

func (d *smallDisk) wantWholeStoreAndMirror() {
	t, copied := d.t, d.t.TempDir()
	t.Helper()
	must(t, d.process.Process.Signal(syscall.SIGSTOP))
	out, err := exec.CommandContext(t.Context(), "cp", "-R", d.path("sluice.db"), d.path("mirrors"), copied).CombinedOutput()
	must(t, d.process.Process.Signal(syscall.SIGCONT))
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	mirrors, _ := filepath.Glob(filepath.Join(copied, "mirrors", "*"))
	if len(mirrors) != 1 {
		t.Fatalf("the mirrors are %q", mirrors)
	}
	if out, err := exec.CommandContext(t.Context(), "git", "--git-dir", mirrors[0], "fsck", "--no-dangling").CombinedOutput(); err != nil {
		t.Errorf("git fsck: %v\n%s", err, out)
	}
	db, err := bbolt.Open(filepath.Join(copied, "sluice.db"), 0o600, nil)
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bbolt.Tx) error {
		for err := range tx.Check() {
			t.Errorf("sluice.db: %v", err)
		}
		return nil
	}))
}
