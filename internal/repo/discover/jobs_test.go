package discover

import (
	"testing"

	"github.com/sluice/sluice/internal/stack"
)

func TestADeclaredJobsVariableNeedsNoConfig(t *testing.T) {
	declares := func(body string) string { return resource + "\nvariable \"jobs_enabled\" {" + body + "}\n" }
	implied := stack.OneShot{Variable: "jobs_enabled", Implied: true}
	equal(t, byName(t, files{
		"sluice.yaml": `
stacks:
  - {dir: named, one_shot: {variable: run}}
  - {dir: listed, one_shot: {resources: [a.b]}}
  - {dir: opted-out, one_shot: {variable: ""}}`,
		"bool/x.tf":           declares("type = bool"),
		"untyped/x.tf":        declares(""),
		"json/x.tf.json":      `{"variable": {"jobs_enabled": {"type": "bool"}}, "output": {"o": {"value": 1}}}`,
		"list/x.tf":           declares("type = list(string)"),
		"number/x.tf":         declares("type = number"),
		"named/x.tf":          declares(""),
		"listed/x.tf":         declares(""),
		"opted-out/x.tf":      declares(""),
		"caller/x.tf":         calls("../modules/job"),
		"unit/terragrunt.hcl": `terraform { source = "../modules//job" }`,
		"modules/job/x.tf":    declares("type = bool"),
	}, func(s *Stack) stack.OneShot { return s.OneShot }), map[string]stack.OneShot{
		"bool": implied, "untyped": implied, "json": implied, "unit": implied,
		"list": {}, "number": {}, "caller": {}, "opted-out": {},
		"named":  {Variable: "run"},
		"listed": {Variable: "jobs_enabled", Implied: true, Resources: []string{"a.b"}},
	})
}
