package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	supervisorCommand = regexp.MustCompile(`^\S+/sluice supervise `)
	applyCommand      = regexp.MustCompile(`^\S*terraform apply `)
)

// soon is until for what must be caught within a millisecond or so.
func soon(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !met(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

func (h *hold) isReached() bool {
	select {
	case <-h.reached:
		return true
	default:
		return false
	}
}

// applyAndKill leaves a server running. One request to the backend is always
// held, so that the apply cannot be over before the kill.
func (l *lane) applyAndKill(r round) *family {
	before := l.cloud.list(l.cloud.dir)
	held := l.backend.holdRequest(l.T, "app", "LOCK", 0)
	family := l.sluice.family()
	l.comment(author, "apply")
	advanceTo := func(method string) {
		lock := held
		held = l.backend.holdRequest(l.T, "app", method, 0)
		lock.release()
	}

	if r.moment == atStart {
		command := supervisorCommand
		if r.victim == terraformAlone {
			command = applyCommand
		}
		soon(l.T, "the run to start", func() bool { family.discover(); return len(family.running(command)) > 0 })
		time.Sleep(jitter(r.random, 200*time.Millisecond))
	} else {
		soon(l.T, "the apply to lock its state", held.isReached)
		family.discover()
	}
	switch r.moment {
	case midway:
		advanceTo("UNLOCK")
		l.awaitChanges(before, 1+r.random.IntN(chaosChanges))
		time.Sleep(jitter(r.random, 10*time.Millisecond))
	case afterSnapshot:
		advanceTo(http.MethodPost)
		soon(l.T, "a snapshot", held.isReached)
		if _, err := os.Stat(filepath.Join(l.cloud.dir, fmt.Sprint("local_file.twin[0] ", l.generation))); err == nil {
			l.Fatal("Terraform saved no snapshot before the end of its apply")
		}
		advanceTo("UNLOCK")
		l.awaitChanges(before, chaosChanges-r.random.IntN(3))
	case beforeSave, atSave:
		advanceTo(http.MethodPost)
		soon(l.T, "the apply to save its state", held.isReached)
	case beforeUnlock:
		advanceTo("UNLOCK")
		soon(l.T, "the apply to unlock its state", held.isReached)
	default:
	}

	switch r.victim {
	case serverAlone:
		l.sluice.stop(syscall.SIGKILL)
	case terraformAlone:
		engines := family.running(applyCommand)
		if len(engines) == 0 {
			l.Fatalf("Terraform is not among %+v", family.members)
		}
		family.signal(syscall.SIGSTOP, engines)
		family.discover()
		family.signal(syscall.SIGKILL, engines)
	case wholeTree:
		family.killAll()
	}
	held.lost = r.victim != serverAlone && r.moment != atLock && r.moment != atSave
	held.release()
	if r.victim != terraformAlone {
		l.sluice.start()
	}
	return family
}

// awaitChanges waits until that many files have come or gone.
func (l *lane) awaitChanges(before []string, count int) {
	soon(l.T, fmt.Sprint(count, " changes"), func() bool {
		now := l.cloud.list(l.cloud.dir)
		fresh := len(slices.DeleteFunc(slices.Clone(now), func(name string) bool { return slices.Contains(before, name) }))
		gone := len(before) + fresh - len(now)
		return fresh+gone >= count
	})
}
