package process

import (
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

func TestOnlyWhatIsCertainlyTheRunsIsKilled(t *testing.T) {
	mark := t.TempDir()
	lead := func(environ ...string) Identity {
		cmd := exec.CommandContext(t.Context(), "sleep", "600")
		cmd.Env, cmd.SysProcAttr = append([]string{"A=b"}, environ...), &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() }) // The test's end kills it.
		return Identify(cmd.Process.Pid)
	}
	lives := func(i Identity) bool {
		return slices.ContainsFunc(list(), func(p entry) bool { return p.pid == i.PID })
	}
	unmarked, others, own := lead(), lead(MarkVariable+"=other"), lead(MarkVariable+"="+mark)
	earlier, lastBoot := unmarked, unmarked
	earlier.Started--
	lastBoot.Era = "another"

	for name, test := range map[string]struct {
		supervisor Identity
		left       []int
	}{
		"a reused id":              {earlier, nil},
		"an id of another boot":    {lastBoot, nil},
		"another run's session":    {others, nil},
		"a session without a mark": {unmarked, []int{unmarked.PID}},
		"a supervisor never noted": {Identity{}, nil},
	} {
		if left := EndStrays(mark, test.supervisor); !slices.Equal(left, test.left) {
			t.Errorf("%s leaves %v in doubt, want %v", name, left, test.left)
		}
	}
	if !lives(unmarked) || !lives(others) || lives(own) {
		t.Errorf("alive: the unmarked %t, another run's %t, the run's own %t", lives(unmarked), lives(others), lives(own))
	}
	if !unmarked.Alive() || earlier.Alive() || lastBoot.Alive() {
		t.Error("a process is not told from another of its id")
	}
}
