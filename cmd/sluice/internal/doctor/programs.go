package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
)

const programTimeout = 30 * time.Second

var (
	oldestGit     = version.Must(version.NewVersion("2.38"))
	versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)
)

func (e exam) versionOf(ctx context.Context, program string) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, "version")
	command.Env, command.Dir, command.WaitDelay = append(slices.Clone(e.Environ), "CHECKPOINT_DISABLE=1"), os.TempDir(), time.Second
	out, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%w: %.200s", err, strings.TrimSpace(string(exit.Stderr)))
	} else if err != nil {
		return nil, err
	}
	number := versionNumber.Find(out)
	if number == nil {
		return nil, errors.New("it prints no version")
	}
	return version.NewVersion(string(number))
}

func (e exam) checkGit(ctx context.Context) {
	fix := "install git " + oldestGit.Original() + " or later, on the server's PATH"
	switch have, err := e.versionOf(ctx, "git"); {
	case err != nil:
		e.fail(fix, "it does not run: %v", err)
	case have.LessThan(oldestGit):
		e.fail(fix, "version %s is too old to merge without a checkout", have)
	default:
		e.ok("version %s", have)
	}
}

func (e exam) checkEngines(ctx context.Context) {
	var programs []string
	for _, name := range []string{"terraform", "tofu"} {
		if path, err := exec.LookPath(name); err == nil {
			programs = append(programs, path)
		}
		home := filepath.Join(e.DataDir, "engines", name)
		versions, _ := os.ReadDir(home) // There is none before the first download.
		for _, entry := range versions {
			if _, err := version.NewVersion(entry.Name()); err == nil {
				programs = append(programs, filepath.Join(home, entry.Name(), name))
			}
		}
	}
	for _, path := range programs {
		if have, err := e.versionOf(ctx, path); err != nil {
			e.fail("replace it or remove it", "%s does not run: %v", path, err)
		} else {
			e.ok("%s is version %s", path, have)
		}
	}
	if len(programs) == 0 {
		e.warn("put terraform or tofu on the server's PATH, or let the server reach their releases or a mirror; see docs/engines.md",
			"none is installed, so the first plan has to download one")
	}
}

func (e exam) checkContainment() {
	switch gaps, err := e.Containment(); {
	case err != nil:
		e.warn("run the server on Linux 5.19 or later with --contain=auto, or serve only writers whom you trust with its secrets; see docs/security.md",
			"a pull request's code can read the server's secrets and its data directory, since %v", err)
	case len(gaps) > 0:
		e.warn("use a newer kernel; see docs/security.md", "runs are contained, but can still %s", strings.Join(gaps, ", and "))
	default:
		e.ok("Landlock keeps runs from the server's files")
	}
}
