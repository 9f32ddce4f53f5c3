package executor

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"

	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
)

const (
	retryNotice = "the first attempt was killed, most likely for lack of memory; trying once more, with no other run beside it"
	killedTwice = "the run was killed twice, the second time while it ran alone, most likely for lack of memory; give Sluice more memory or split the stack"
)

var providerKilled = regexp.MustCompile(`(?m)^sluice: the provider \S+ crashed \(signal: killed\)`)

// killedFromOutside reports whether a run failed by a SIGKILL that Sluice did
// not send. exit is how its supervisor ended. kernelKilled says that the kernel
// killed something for memory meanwhile, which is the only sign of a victim
// that the engine or Terragrunt started.
func killedFromOutside(dir rundir.Dir, result runspec.Result, exit error, kernelKilled bool) bool {
	headline, _, _ := strings.Cut(result.Error, "\n")
	if result.Outcome != runspec.Failed || strings.HasPrefix(headline, errTimedOut.Error()) {
		return false
	}
	if exited, ok := errors.AsType[*exec.ExitError](exit); ok {
		status, ok := exited.Sys().(syscall.WaitStatus)
		return ok && status.Signal() == syscall.SIGKILL
	}
	if kernelKilled || strings.Contains(headline, "was ended by a signal (killed)") {
		return true
	}
	log, err := os.ReadFile(dir.Log())
	return err == nil && providerKilled.Match(log)
}
