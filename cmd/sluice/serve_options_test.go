package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/testing/testtools"
)

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadOptions(env map[string]string, args ...string) (*serveOptions, error) {
	options, flags := new(serveOptions), pflag.NewFlagSet("serve", pflag.ContinueOnError)
	options.bind(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	return options, options.load(flags, func(name string) string { return env[name] })
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	o, err := loadOptions(map[string]string{
		"SLUICE_CONFIG":           fileWith(t, "listen: file\ndata-dir: file\npublic-url: file\nsweep-interval: 1m\ngitea-token: file\n"),
		"SLUICE_LISTEN":           "variable",
		"SLUICE_DATA_DIR":         "variable",
		"SLUICE_GITEA_TOKEN_FILE": fileWith(t, "\ufeffsaved on Windows\r\n"),
	}, "--listen", "flag")
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join([]string{o.Listen, o.DataDir, o.PublicURL, o.GiteaToken.Reveal()}, ", ")
	if want := "flag, variable, file, saved on Windows"; got != want || o.SweepInterval != time.Minute {
		t.Errorf("got %q and %s, want %q", got, o.SweepInterval, want)
	}
}

func TestAListMayHaveCommasOrBeAList(t *testing.T) {
	for _, text := range []string{"repo-allowlist: a/*, !a/x", "repo-allowlist: [a/*, '!a/x']", "repo-allowlist:\n  - a/*\n  - '!a/x'"} {
		o, err := loadOptions(nil, "--config", fileWith(t, text))
		if want := []string{"a/*", "!a/x"}; err != nil || !slices.Equal(o.RepoAllowlist.Values(), want) {
			t.Errorf("%q gives %q and %v, want %q", text, o.RepoAllowlist, err, want)
		}
	}
	// YAML takes this for a tag, and the exception must not be lost.
	for _, text := range []string{"repo-allowlist:\n  - a/*\n  - !a/x\n", "repo-allowlist:\n  - !a/x\n  - a/*\n", "repo-allowlist: [a/*, !a/x]"} {
		if o, err := loadOptions(nil, "--config", fileWith(t, text)); err == nil {
			t.Errorf("%q is read as %q", text, o.RepoAllowlist)
		}
	}
}

func TestEveryFlagIsAKeyOfTheFileAndIsDocumented(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testtools.Root(), "docs", "server.md"))
	if err != nil {
		t.Fatal(err)
	}
	newServeCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if _, err := loadOptions(nil, "--config", fileWith(t, flag.Name+":\n")); err != nil && flag.Name != "config" {
			t.Error(err)
		}
		if !strings.Contains(string(manual), "`--"+strings.TrimSuffix(flag.Name, "-file")) {
			t.Errorf("--%s is not in the manual", flag.Name)
		}
	})
}

func TestBadOptionsNameTheirCause(t *testing.T) {
	for want, args := range map[string][]string{
		`:2: unknown key "lisen"`: {"--config", fileWith(t, "parallel: 1\nlisen: x\n")},
		"not both":                {"--api-token", "x", "--api-token-file", fileWith(t, "y")},
		"is empty":                {"--gitea-token-file", fileWith(t, "\n")},
		"must be drain or detach": {"--on-stop", "wait"},
		"more than zero":          {"--parallel", "-1"},
		`"lots" is no size`:       {"--memory-limit", "lots"},
	} {
		if _, err := loadOptions(nil, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
	if _, err := loadOptions(map[string]string{"SLUICE_PARALLEL": "many"}); err == nil || !strings.Contains(err.Error(), "SLUICE_PARALLEL") {
		t.Errorf("got %v", err)
	}
}

func TestEveryFlagOfAWorkerIsDocumented(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testtools.Root(), "docs", "scaling.md"))
	if err != nil {
		t.Fatal(err)
	}
	newWorkerCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if !strings.Contains(string(manual), "`--"+strings.TrimSuffix(flag.Name, "-file")) {
			t.Errorf("--%s is not in the manual", flag.Name)
		}
	})
}

func TestTheServersLogIsMasked(t *testing.T) {
	var log strings.Builder
	o := serveOptions{}
	o.GiteaToken = "own-t0ken"
	o.logger(&log).Error("cannot fetch", "error", errors.New("https://bot:url-t0ken@git.test refused"), "said", "bad own-t0ken")
	if got := log.String(); strings.Contains(got, "t0ken") || !strings.Contains(got, "https://bot:***@git.test refused") {
		t.Errorf("the log is %s", got)
	}
}
