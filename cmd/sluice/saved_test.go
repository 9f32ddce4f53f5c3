package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	// It has lines, as a PEM key does.
	const want = "-----BEGIN KEY-----\n0123\n-----END KEY-----"
	for form, saved := range testtools.SavedForms(want) {
		path := fileWith(t, saved)
		expect := func(what string, got secret.Value, err error) {
			t.Helper()
			if err != nil || got != want {
				t.Errorf("%s with %s: got %q, %v", what, form, got.Reveal(), err)
			}
		}
		for i, option := range new(serveOptions).secrets() {
			o, err := loadOptions(nil, "--"+option.flag+"-file", path)
			expect(option.flag, *o.secrets()[i].value, err)
		}
		o, err := loadOptions(nil, "--engine-key-file", path, "--config", fileWith(t, "notify: [{url_file: "+path+"}]"))
		expect("url_file", o.Notify[0].URL, err)
		downloads, err := o.downloads()
		expect("engine-key-file", secret.Value(strings.TrimSpace(strings.Join(downloads.Keys, ""))), err)
		token, err := keptToken(path)
		expect("admin-token", token, err)
		client, err := (&remote{tokenFile: path}).client()
		expect("a client's api-token-file", client.Token, err)
		key, err := (&secretFlag{name: "encryption-key", file: path}).read()
		expect("a command's encryption-key-file", key, err)
	}
}

func TestVariablesThatCameFromSuchFiles(t *testing.T) {
	o, err := loadOptions(map[string]string{"SLUICE_GITEA_TOKEN": "\ufeff0123\r", "SLUICE_DATA_DIR": "/data\r", "SLUICE_PARALLEL": "4\n"})
	if err != nil || o.GiteaToken != "0123" || o.DataDir != "/data" || o.Parallel != 4 {
		t.Errorf("got %q, %q, %d, %v", o.GiteaToken.Reveal(), o.DataDir, o.Parallel, err)
	}
}

func TestTheServersConfigAsPeopleSaveIt(t *testing.T) {
	const text = "github-app-key: |\n  a\n  b\ngitea-webhook-secret: VALUE\nenv:\n  - values:\n      NAME: VALUE\n"
	for _, value := range []string{"1.10", "007", "0x1F", "0o17", "1e3", "1_000", "+1", "12:30", ".inf", "2024-01-02", "no", "True", "123456789012345678901234567890"} {
		for form, saved := range testtools.SavedForms(strings.ReplaceAll(text, "VALUE", value)) {
			o, err := loadOptions(nil, "--config", fileWith(t, saved))
			if err != nil || o.GitHubAppKey != "a\nb" || o.GiteaWebhookSecret.Reveal() != value || o.Env[0].Values["NAME"] != value {
				t.Fatalf("%s with %s: got %q, %q, %v", value, form, o.GitHubAppKey.Reveal(), o.GiteaWebhookSecret.Reveal(), err)
			}
		}
	}
}

func TestTheServerRefusesALargeConfigAndLimitsBelowZero(t *testing.T) {
	for want, args := range map[string][]string{
		"the file is larger than 1 MiB": {"--config", fileWith(t, strings.Repeat("\n", 1<<20+1))},
		"--max-stacks":                  {"--max-stacks", "-1"},
		"--command-rate":                {"--command-rate", "-1"},
	} {
		if _, err := loadOptions(nil, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestMigrateReadsFilesAsPeopleSaveThem(t *testing.T) {
	repo := testtools.SavedForms("version: 3\nprojects:\n  - dir: app\n    terraform_version: 1.10\n")
	flags := testtools.SavedForms("repo-allowlist: github.com/acme/*\nvcs-status-name: 007\n")
	repos := testtools.SavedForms("repos:\n  - id: /.*/\n    workflow: w\nworkflows:\n  w:\n    plan:\n      steps:\n" +
		"        - env: {name: A, value: 1.10}\n        - run: |\n            one\n            two\n        - init\n        - plan\n")
	for form := range repo {
		dir := t.TempDir()
		t.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(dir))
		gittest.Write(t, dir, gittest.Files{"app/main.tf": "", "atlantis.yaml": repo[form]})
		out := runMigrate(t, dir, "--write", "--atlantis-config", fileWith(t, flags[form]), "--repos-yaml", fileWith(t, repos[form]))
		o, err := loadOptions(nil, "--config", filepath.Join(dir, serverConfigName))
		if err != nil {
			t.Fatalf("%s: %v\n%s", form, err, out)
		}
		server, _ := os.ReadFile(filepath.Join(dir, serverConfigName))
		written, _ := os.ReadFile(filepath.Join(dir, "sluice.yaml"))
		if o.StatusName != "007" || !strings.Contains(string(written), `version: "1.10"`) ||
			!strings.Contains(string(server), `value: "1.10"`) || !strings.Contains(string(server), `one\ntwo`) {
			t.Errorf("%s:\n%s\n%s", form, server, written)
		}
	}
}
