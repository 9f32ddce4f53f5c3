package discover

import (
	"strings"
	"testing"
)

func TestEveryKindOfCodeHasItsLimits(t *testing.T) {
	large := strings.Repeat(" ", 16<<20+1)
	deep := "a = " + strings.Repeat("[", 1001) + strings.Repeat(" ", 16<<10) + strings.Repeat("]", 1001)
	deepJSON := `{"a": ` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000) + "}"
	content := files{"sluice.yaml": "stacks: [{dir: '*'}]"}
	want := map[string]string{}
	for dir, c := range map[string]struct{ file, content, fault string }{
		"large":           {"y.tf", large, ": the file is larger than 16 MiB"},
		"large-json":      {"y.tf.json", large, ": the file is larger than 16 MiB"},
		"large-vars":      {"terraform.tfvars", large, ": the file is larger than 16 MiB"},
		"large-unit":      {"terragrunt.hcl", large[:2<<20+1], ":1: the file is larger than 2 MiB"},
		"deep":            {"y.tf", deep, ":1: expressions are nested too deeply"},
		"deep-json":       {"y.tf.json", deepJSON, ":1: values are nested too deeply"},
		"deep-vars":       {"y.auto.tfvars", deep, ":1: expressions are nested too deeply"},
		"deep-json-vars":  {"terraform.tfvars.json", deepJSON, ":1: values are nested too deeply"},
		"deep-unit":       {"terragrunt.hcl", deep, ":1: expressions are nested too deeply"},
		"deep-json-unit":  {"terragrunt.hcl.json", deepJSON, ":1: values are nested too deeply"},
		"long-expression": {"y.tf", "a = 1" + strings.Repeat("+1", 50_001), ":1: the file has more than 50000 operators and indexes; split it"},
	} {
		content[dir+"/x.tf"], content[dir+"/"+c.file] = resource, c.content
		want[dir] = dir + "/" + c.file + c.fault
	}
	equal(t, byName(t, content, func(s *Stack) string { return s.Error }), want)
}
