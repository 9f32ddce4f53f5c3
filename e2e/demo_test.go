package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testtools"
)

func demo(t *testing.T, typed string, environ []string, args ...string) (string, error) {
	command := exec.CommandContext(t.Context(), binary, append([]string{"demo"}, args...)...)
	command.Dir, command.Env, command.Stdin = t.TempDir(), environ, strings.NewReader(typed)
	out, err := command.CombinedOutput()
	return string(out), err
}

func TestDemoAppliesAndTakesComments(t *testing.T) {
	t.Parallel()
	out, err := demo(t, "push\napply\napprove\napply -p prod\nquit\n", testtools.Environ(t, "terraform"))
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	wantText(t, out, `"prod runs web:1.0" -> "prod runs web:1.1"`, row("staging", "applied"),
		`"prod runs web:1.1" -> "prod runs web:1.2"`, "**Did not apply**", "**Applied** `prod`.")
}

func TestDemoOnceTellsSuccessFromFailure(t *testing.T) {
	t.Parallel()
	environ := testtools.Environ(t, "terraform")
	if out, err := demo(t, "", environ, "--once"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	dir := t.TempDir()
	failing := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = apply ] && exit 1\nexec %q \"$@\"\n", testtools.Program(t, "terraform"))
	must(t, os.WriteFile(filepath.Join(dir, "terraform"), []byte(failing), 0o700))
	out, err := demo(t, "", append(environ, "PATH="+dir+string(os.PathListSeparator)+os.Getenv("PATH")), "--once")
	if err == nil {
		t.Error("it ended well")
	}
	wantText(t, out, "the apply failed")
}
