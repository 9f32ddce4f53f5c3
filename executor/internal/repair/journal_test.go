package repair_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	events "github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/repair"
	"github.com/sluice/sluice/internal/secret"
)

// The engine has saved a forget, a move and a create, and was killed before it told of the create's end.
func TestASnapshotAheadOfTheEventsIsLeftAsItIs(t *testing.T) {
	const provider = "terraform.io/builtin/terraform"
	state := func(serial int, objects ...string) []byte {
		for i, object := range objects {
			name, id, _ := strings.Cut(object, "=")
			objects[i] = fmt.Sprintf(`{"mode": "managed", "type": "t", "name": %q, "provider": %q, "instances": [{"attributes": {"id": %q}}]}`,
				name, `provider["`+provider+`"]`, id)
		}
		return fmt.Appendf(nil, `{"version": 4, "lineage": "l", "serial": %d, "resources": [%s]}`, serial, strings.Join(objects, ","))
	}
	change := func(name, from, action string) string {
		return fmt.Sprintf(`{"address": "t.%s", "previous_address": %q, "mode": "managed", "type": "t", "name": %[1]q, "provider_name": %[3]q, "change": {"actions": [%q]}}`,
			name, from, provider, action)
	}
	var plan tfjson.Plan
	text := `{"format_version": "1.2", "configuration": {"root_module": {"resources": [{"address": "t.made", "mode": "managed", "type": "t", "name": "made"}]}},
		"resource_changes": [` + change("forgotten", "", "forget") + "," + change("new", "t.old", "no-op") + "," + change("made", "", "create") + `]}`
	if err := json.Unmarshal([]byte(text), &plan); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "journal")
	writer, err := journal.Create(path, journal.Setup{
		Plan: journal.Outline(&plan, "encrypted"), Masker: new(secret.Masker), Header: journal.Header{Base: state(1, "forgotten=1", "old=2")},
	})
	if err != nil {
		t.Fatal(err)
	}
	writer.Note(events.Event{Kind: events.ApplyStart, Address: "t.made", Action: tfjson.ActionCreate})
	if _, err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	account, err := journal.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	repaired, err := repair.Repair(state(2, "new=2", "made=3"), account)
	if err != nil || repaired.State != nil || len(repaired.Orphans) > 0 {
		t.Errorf("%v; tainted %v, orphans %v", err, repaired.Tainted, repaired.Orphans)
	}
}
