package engine

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/stack"
)

func TestParseExtraRefusesByName(t *testing.T) {
	for line, want := range map[string]string{
		"plan -chdir=hunter2": "-chdir", "plan -out hunter2": "-out", "plan --json": "-json", "apply -state-out=hunter2": "-state-out",
		"apply -lock=0": "-lock=false", "apply hunter2": "no option", "apply -destroy": "-destroy", "init -migrate-state": "-migrate-state",
		"init -backend=false": "-backend=false", "plan -var hunter2": "NAME=value", "plan -var-file": "without a value",
	} {
		words := strings.Fields(line)
		_, err := ParseExtra(stack.StepKind(words[0]), words[1:])
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives the error %v", line, err)
		}
	}
}
