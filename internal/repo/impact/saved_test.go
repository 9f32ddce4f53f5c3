package impact_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestConfigsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ text, pool string }{
		"sluice.yaml": {pool: "007", text: `stacks:
  - dir: 010
    workspaces: [1.10]
    name: 1e3
    version: 1.10
    pool: 007
    vars:
      account: 012345678901
    backend_config:
      key: 0x1F
`},
		"atlantis.yaml": {text: `version: 3
projects:
  - dir: 010
    workspace: 1.10
    name: 1e3
    terraform_version: 1.10
    workflow: 2.0
workflows:
  2.0:
    plan:
      steps:
        - init:
            extra_args: [-backend-config, key=0x1F]
        - plan:
            extra_args: [-var, account=012345678901]
`},
	} {
		for form, saved := range testtools.SavedForms(c.text) {
			t.Run(name+" with "+form, func(t *testing.T) {
				report := open(t, files{name: saved, "010/main.tf": s3("a")}, files{"010/more.tf": ""}).report()
				if len(report.Stacks) != 1 || !strings.HasPrefix(report.Stacks[0].Name, "1e3") {
					t.Fatalf("got the stacks %s", selection(report))
				}
				s := report.Stacks[0]
				equal(t, []string{s.Error, s.Dir, s.Workspace, s.Version, s.Guards.Pool}, []string{"", "010", "1.10", "1.10", c.pool})
				equal(t, append(s.Vars, s.BackendConfig...), []stack.Setting{{Name: "account", Value: "012345678901"}, {Name: "key", Value: "0x1F"}})
			})
		}
	}
}

func TestAConfigAboveTheSizeLimitIsRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"sluice.yaml", "atlantis.yaml"} {
		p := open(t, files{"app/main.tf": s3("a")}, files{name: strings.Repeat("\n", 1<<20+1)})
		if _, err := p.analyzer.Analyze(t.Context(), p.repo, p.change()); err == nil || err.Error() != name+": the file is larger than 1 MiB" {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
