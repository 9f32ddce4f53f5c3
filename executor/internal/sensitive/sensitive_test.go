package sensitive

import (
	"testing"

	"github.com/sluice/sluice/internal/secret"
)

func TestStateFile(t *testing.T) {
	masker := new(secret.Masker)
	StateFile(masker, []byte(`{"version": 4,
"outputs": {"a": {"value": {"n": 12345678901234567890}, "sensitive": true}, "b": {"value": "open-output"}},
"resources": [
  {"type": "terraform_data", "instances": [{
    "attributes": {"input": {"value": {"list": ["open-item", "hidden-item"]}, "type": ["object", {}]}},
    "sensitive_attributes": [[
      {"type": "get_attr", "value": "input"}, {"type": "get_attr", "value": "list"}, {"type": "index", "value": {"value": 1, "type": "number"}}
    ]]}]},
  {"type": "tagged", "instances": [{
    "attributes": {"name": "admin", "tags": {"owner": "admin"}, "tags_all": {"owner": "admin"}},
    "sensitive_attributes": [[{"type": "get_attr", "value": "tags"}]]}]},
  {"type": "tfe_outputs", "instances": [{
    "attributes": {"values": {"a": "open-upstream", "b": "hidden-upstream"}, "nonsensitive_values": {"a": "open-upstream"}},
    "sensitive_attributes": [[{"type": "get_attr", "value": "values"}]]}]}
]}`))
	for text, want := range map[string]string{
		"12345678901234567890 open-output": "*** open-output",
		"open-item hidden-item":            "open-item ***",
		"open-upstream hidden-upstream":    "open-upstream ***",
		`"owner" = "admin"`:                `"owner" = "***"`,
		`name = "admin"`:                   `name = "admin"`,
	} {
		if got := masker.Mask(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
