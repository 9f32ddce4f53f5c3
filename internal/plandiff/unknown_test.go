package plandiff

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
)

func TestUnknownActionsAndInvocationsAreListed(t *testing.T) {
	var plan tfjson.Plan
	if err := json.Unmarshal([]byte(`{"format_version": "1.2", "resource_changes": [{"address": "x.a", "change": {"actions": ["Shred"]}}],
		"action_invocations": [{"address": "action.x.reboot", "config_values": {"host": "web", "key": "hunter2"}, "config_sensitive": {"key": true}}]}`), &plan); err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := Write(&file, &plan, Options{Mask: func(text string) string { return text }}); err != nil {
		t.Fatal(err)
	}
	text := file.String()
	if !strings.Contains(text, "unknown\t\"x.a\"") || !strings.Contains(text, "invoke\t\"action.x.reboot\"") || !strings.Contains(text, "web") || strings.Contains(text, "hunter2") {
		t.Errorf("the file is:\n%s", text)
	}
}
