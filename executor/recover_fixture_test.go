package executor_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/testing/testtools"
)

// lockingServer is an http backend that names its lock's holder, and releases only the lock that is named.
type lockingServer struct {
	*stateServer
	held []byte
	// onPush, if set, is called once when a push has got the lock, and may write a state.
	onPush func()
}

func newLockingServer(t *testing.T) *lockingServer {
	s := &lockingServer{stateServer: &stateServer{states: map[string]string{}}}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func lockID(info []byte) string {
	var lock struct{ ID string }
	_ = json.Unmarshal(info, &lock) // No text names no lock.
	return lock.ID
}

func (s *lockingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != "LOCK" && r.Method != "UNLOCK" {
		s.stateServer.ServeHTTP(w, r)
		return
	}
	info, _ := io.ReadAll(r.Body)
	s.with(func() {
		switch {
		case r.Method == "UNLOCK" && lockID(info) == lockID(s.held):
			s.held = nil
		case s.held != nil:
			w.WriteHeader(http.StatusLocked)
			_, _ = w.Write(s.held)
		case r.Method == "LOCK":
			if s.held = info; s.onPush != nil && bytes.Contains(info, []byte("state-push")) {
				s.onPush()
				s.onPush = nil
			}
		}
	})
}

func (s *lockingServer) lock() (held string) {
	s.with(func() { held = string(s.held) })
	return held
}

// crash kills an apply's supervisor at the gate.
func (f *fixture) crash(apply runspec.Spec, g *gate) {
	f.t.Helper()
	run := f.start(apply)
	g.await(run)
	must(f.t, syscall.Kill(g.supervisor, syscall.SIGKILL))
	f.check(apply, <-run, runspec.Interrupted)
}

func (f *fixture) recoveryOf(apply runspec.Spec, adjust ...func(*runspec.Spec)) runspec.Spec {
	apply.ID, apply.Op, apply.ApplyID = f.nextID(), runspec.Recover, apply.ID
	for _, change := range adjust {
		change(&apply)
	}
	return apply
}

func asIs(s *runspec.Spec) { s.AsIs = true }

// recovered runs a recovery, and returns its report as text.
func (f *fixture) recovered(apply runspec.Spec) string {
	f.t.Helper()
	return fmt.Sprintf("%+v", *f.succeed(f.recoveryOf(apply)).Recovery)
}

// twoPets makes one object, and runs a command while it makes the second.
func twoPets(command string) string {
	return fmt.Sprintf(`
resource "random_pet" "first" {}
resource "random_pet" "second" {
  prefix = random_pet.first.id
  provisioner "local-exec" { command = %q }
}
`, command)
}

func withOldTerraform(t *testing.T) func(*executor.Config) {
	return withEnv("PATH=" + filepath.Dir(testtools.OldTerraform(t, "1.5.7")) + ":" + os.Getenv("PATH"))
}
