package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/vcs"
)

// findings runs a check, and returns what it found as text.
func findings(t *testing.T, setup Setup, check func(exam)) string {
	var text strings.Builder
	check(exam{Setup: setup, report: func(f Finding) {
		if (f.Fix == "") != (f.Level == OK) {
			t.Errorf("%+v needs a fix unless it is ok", f)
		}
		fmt.Fprintf(&text, "%s %s | %s\n", f.Level, f.Text, f.Fix)
	}})
	return text.String()
}

func TestWebhooks(t *testing.T) {
	const address = "https://sluice.test/events"
	answered := func(status int) vcs.Hook {
		return vcs.Hook{Place: vcs.OnRepo, URL: address, Active: true, Last: &vcs.HookDelivery{Status: status, Message: "why"}}
	}
	seen := func(hooks ...vcs.Hook) vcs.Hooks { return vcs.Hooks{Seen: hooks} }
	for want, hooks := range map[string]vcs.Hooks{
		"ok the repository's webhook has the events that Sluice needs, and its last delivery got 202": seen(answered(202), vcs.Hook{URL: address}),
		"so its secret is not checked":              seen(vcs.Hook{URL: "https://Sluice.test:443/events?key=hush", Active: true}),
		"401 for its last delivery | give the":      seen(answered(401)),
		"no answer to its last delivery (why)":      seen(answered(0)),
		"FAIL the repository's webhook got 302":     seen(answered(302)),
		"warn 2 webhooks lead to":                   seen(answered(200), answered(200)),
		"has the type slack":                        seen(vcs.Hook{URL: address, Active: true, ForeignFormat: "the type slack"}),
		"FAIL there is no webhook":                  seen(vcs.Hook{URL: "https://chat.test/hush"}),
		"for another /events, on https://old.test":  seen(vcs.Hook{URL: "https://hush:hush@old.test/hush/events"}),
		"may not list those of the organization | ": {Hidden: []vcs.HookPlace{vcs.OnOrganization}},
	} {
		got := findings(t, Setup{PublicURL: "https://sluice.test"}, func(e exam) { e.judgeHooks(hooks, "docs") })
		if !strings.Contains(got, want) || strings.Contains(got, "hush") || strings.HasPrefix(want, "ok") && strings.Contains(got, "FAIL") {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestTheDataDirectoryIsLeftAsItWas(t *testing.T) {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for want, path := range map[string]string{"chmod 700": dir, "does not exist": filepath.Join(dir, "a", "b")} {
		if got := findings(t, Setup{DataDir: path}, exam.checkDataDir); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestOldAndBrokenPrograms(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	check := func(e exam) {
		e.checkGit(t.Context())
		e.checkEngines(t.Context())
	}
	if got := findings(t, Setup{DataDir: dir}, check); !strings.Contains(got, "FAIL it does not run") || !strings.Contains(got, "warn none is installed") {
		t.Error(got)
	}
	for name, script := range map[string]string{"git": "echo git version 2.34.1", "tofu": "echo no default version >&2; exit 1"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if got := findings(t, Setup{DataDir: dir}, check); !strings.Contains(got, "FAIL version 2.34.1") || !strings.Contains(got, "exit status 1: no default version") {
		t.Error(got)
	}
}
