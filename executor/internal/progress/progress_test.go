package progress

import (
	"bytes"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/engine"
)

func TestAReplacementIsDoneAfterBothOfItsSteps(t *testing.T) {
	var file bytes.Buffer
	note := Begin(&file, []Step{{"a", "delete"}, {"a", "create"}, {"secret", "update"}}, strings.NewReplacer("secret", "***").Replace)
	for _, step := range []struct {
		kind    engine.EventKind
		address string
		action  tfjson.Action
		want    string
	}{
		{engine.ApplyStart, "a", "delete", "replace a running, update *** pending"},
		{engine.ApplyComplete, "a", "delete", "replace a pending, update *** pending"},
		{engine.ApplyStart, "a", "create", "replace a running, update *** pending"},
		{engine.ApplyComplete, "a", "create", "replace a done, update *** pending"},
		{engine.ApplyComplete, "secret", "import", "replace a done, update *** pending"},
		{engine.ApplyErrored, "secret", "update", "replace a done, update *** failed"},
	} {
		note(engine.Event{Kind: step.kind, Address: step.address, Action: step.action})
		resources, err := Read(strings.NewReader(file.String() + `{"address": "half a li`))
		var got []string
		for _, r := range resources {
			got = append(got, r.Action+" "+r.Address+" "+r.State)
		}
		if err != nil || strings.Join(got, ", ") != step.want {
			t.Fatalf("after %+v: %q, %v", step, got, err)
		}
	}
}
