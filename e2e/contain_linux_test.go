package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/testing/testtools"
	"github.com/sluice/sluice/vcs"
)

const notContained = "runs are not contained"

func TestAPullRequestCannotReadTheServersFiles(t *testing.T) {
	onBothStores(t, func(t *team) {
		runner := t.sluice
		if runner.companion != nil {
			runner = runner.companion
		}
		secrets := t.TempDir()
		key, note := filepath.Join(secrets, "metrics-token"), filepath.Join(secrets, "note")
		must(t.T, os.WriteFile(key, []byte(metricsToken), 0o600))
		must(t.T, os.WriteFile(note, []byte("for-all-to-read"), 0o600))
		t.sluice.configure("metrics-token-file: " + key)
		config := t.sluice.args[len(t.sluice.args)-1]
		t.begin(files{"sluice.yaml": unguarded})
		if !testtools.HasLandlock(t) {
			wantText(t.T, runner.log.String(), notContained)
			return
		}
		wantNoText(t.T, runner.log.String(), notContained)

		hidden := map[string]string{
			"secret": key, "config": config, "environment": fmt.Sprintf("/proc/%d/environ", runner.process.Process.Pid),
			"data": filepath.Join(runner.dataDir, "sluice.db"),
		}
		if runner != t.sluice {
			hidden["data"] = filepath.Join(runner.dataDir, "planted")
			must(t.T, os.WriteFile(hidden["data"], nil, 0o600))
		}
		reading := files{"note/main.tf": t.backend.block("note") + fmt.Sprintf(`output "o" { value = file(%q) }`, note)}
		var script []string
		for name, path := range hidden {
			reading[name+"/main.tf"] = t.backend.block(name) + fmt.Sprintf(`output "o" { value = file(%q) }`, path)
			script = append(script, fmt.Sprintf("cat %s 2>&1 >/dev/null | grep -q 'Permission denied'", path))
		}
		p := t.open(reading)
		p.await("the plans to fail", func(s seen) bool { return s.Statuses["sluice/plan"].State == vcs.Failure })
		live := p.awaitComment(row("note", "planned"), "for-all-to-read", "permission denied", "--writable-paths")
		for name := range hidden {
			wantText(t.T, live, row(name, "plan failed"))
			wantText(t.T, strings.Join(strings.Fields(live), " "), filepath.Base(hidden[name])+": permission denied")
		}

		p = t.open(files{"app/main.tf": t.stack("app", "new") + fmt.Sprintf(`
resource "terraform_data" "look" {
  provisioner "local-exec" { command = %q }
}`, strings.Join(script, " && "))})
		p.awaitPlan()
		p.say(author, "apply", anyApplied)
		t.wantState("app", "new", 1)
	})
}

// withoutLandlock calls start on a thread whose children find no Landlock, as under an old container runtime.
func withoutLandlock(t *testing.T, start func() error) {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		program := &unix.SockFprog{Len: 4, Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
			err = errno
		}
		if err == nil {
			err = start()
		}
		done <- err
	}()
	must(t, <-done)
}

func TestAServerSaysAtStartThatItCannotContainRuns(t *testing.T) {
	onOneForge(t, func(t *team) {
		s := t.sluice
		var said []byte
		withoutLandlock(t.T, func() error {
			strict := exec.CommandContext(t.Context(), s.program, slices.Concat(s.args, []string{"--contain=required"})...)
			strict.Env = s.environ
			said, _ = strict.CombinedOutput()
			return nil
		})
		wantText(t.T, string(said), "sluice: ", "runs must be contained, and cannot be: the kernel has no Landlock")

		s.args = append(s.args, "--metrics-token", metricsToken)
		s.launch = func(cmd *exec.Cmd) error {
			withoutLandlock(t.T, cmd.Start)
			return nil
		}
		t.begin(nil)
		wantText(t.T, s.log.String(), notContained, "no Landlock", "can read the command line", "--metrics-token")
		t.open(t.app("new")).awaitPlan(row("app", "planned"))
	})
}
