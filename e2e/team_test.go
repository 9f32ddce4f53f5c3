package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/forgetest"
)

type files = forgetest.Files

const (
	author   = forgetest.Author
	reviewer = forgetest.Reviewer
)

var serial atomic.Int64

// team is one repository, its people, its backend and its Sluice.
type team struct {
	*testing.T
	world   forgetest.World
	backend *backend
	sluice  *sluice
	repo    forgetest.Repo
	// options can be changed before begin.
	options forgetest.RepoOptions
}

func newTeam(t *testing.T, world forgetest.World) *team {
	team := &team{T: t, world: world, backend: newBackend(t), sluice: newSluice(t, world.Account())}
	team.options = forgetest.RepoOptions{Name: fmt.Sprint("infra-", serial.Add(1)), WebhookURL: team.sluice.url + "/events"}
	return team
}

// begin starts the server and makes the repository.
func (t *team) begin(main files) {
	t.Helper()
	t.sluice.start()
	t.options.Files = main
	var err error
	t.repo, err = t.world.NewRepo(t.Context(), t.options)
	must(t.T, err)
}

// stack is a root module whose state holds value once it is applied.
func (t *team) stack(name, value string) string { return t.backend.block(name) + resource(value) }

func resource(value string) string {
	return fmt.Sprintf(`
resource "terraform_data" "main" {
  input = %q
}

output "value" {
  value = terraform_data.main.input
}
`, value)
}

// app is the change that sets the value of the stack "app".
func (t *team) app(value string) files { return files{"app/main.tf": t.stack("app", value)} }

func with(base files, name, content string) files {
	base[name] = content
	return base
}

func (t *team) pushTo(branch string, change files) {
	t.Helper()
	_, err := t.repo.Push(t.Context(), branch, change)
	must(t.T, err)
}

func (t *team) wantState(name, value string, applies int) {
	t.Helper()
	if gotValue, gotApplies := t.backend.look(t.T, name); gotValue != value || gotApplies != applies {
		t.Fatalf("the state %s holds %q after %d applies, want %q after %d", name, gotValue, gotApplies, value, applies)
	}
}

// gate is a resource whose creation lasts until the test lets it end.
type gate struct {
	t    *team
	path string
	pipe *os.File
}

func (t *team) newGate() *gate {
	g := &gate{t: t, path: filepath.Join(t.TempDir(), "gate")}
	must(t.T, syscall.Mkfifo(g.path, 0o600))
	return g
}

func (g *gate) code() string {
	return fmt.Sprintf(`
resource "terraform_data" "gate" {
  provisioner "local-exec" {
    command = "echo $PPID > %[1]s.pid; exec cat %[1]s"
  }
}
`, g.path)
}

func (g *gate) awaitApply() {
	g.t.Helper()
	until(g.t.T, func() string {
		var err error
		if g.pipe, err = os.OpenFile(g.path, os.O_WRONLY|syscall.O_NONBLOCK, 0); err != nil {
			return "the apply to reach its gate"
		}
		return ""
	})
	g.t.Cleanup(g.open)
}

func (g *gate) open() { _ = g.pipe.Close() }

// until waits for missing to give "". A forge tells a visitor nothing unasked,
// so it has to look again and again; the deadline only ends a broken test.
func until(t *testing.T, missing func() string) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for tick := time.Tick(100 * time.Millisecond); ; <-tick {
		what := missing()
		if what == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

func await(t *testing.T, what string, event <-chan struct{}) {
	t.Helper()
	until(t, func() string {
		select {
		case <-event:
			return ""
		default:
			return what
		}
	})
}

func wantText(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Fatalf("want %q in:\n%s", part, got)
		}
	}
}

func wantNoText(t *testing.T, got string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(got, part) {
			t.Fatalf("want no %q in:\n%s", part, got)
		}
	}
}
