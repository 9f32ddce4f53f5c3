package repair_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/repair"
	"github.com/sluice/sluice/executor/internal/statefile"
)

func wantJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	read := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		must(t, decoder.Decode(&value))
		return value
	}
	if diff := cmp.Diff(read([]byte(want)), read(got)); diff != "" {
		t.Error(diff)
	}
}

func TestRepairWritesEveryFieldAndKeepsTheRest(t *testing.T) {
	const top = `"version": 4, "lineage": "l", "terraform_version": "1.15.5", "future": 1.10, "outputs": {"o": {"value": 1e400}}`
	const data = `{"mode": "data", "type": "x", "name": "a", "provider": "p", "instances": [{"schema_version": 0, "attributes": {}}]}`
	base := []byte(`{` + top + `, "serial": 3, "resources": [` + data + `,
		{"mode": "managed", "type": "x", "name": "a", "provider": "p.alias", "future": 2, "instances": [
			{"index_key": 0, "schema_version": 1, "attributes": {"list": [1, 2]}, "private": "b2xk", "dependencies": ["x.old"], "future": 3}]}]}`)
	// Only the order changes, which cannot be told from a set's.
	updated := update("a", "", "")
	updated.IndexKey, updated.Dependencies = []byte("0"), []string{"x.new"}
	updated.Answer = &journal.Answer{Prior: []byte(`{"list": [1, 2]}`), New: []byte(`{"list": [2, 1]}`), SchemaVersion: 2}
	created := create("a", "", createFirst)
	created.IndexKey, created.Dependencies = []byte("1"), []string{"x.new"}
	created.SensitiveAttributes = []byte(`[[{"type": "get_attr", "value": "n"}]]`)
	created.Answer = &journal.Answer{
		New: []byte(`{"n": 12345678901234567890.10}`), Private: []byte("new"), SchemaVersion: 2, Identity: []byte(`{"k": "v"}`), IdentitySchemaVersion: 4,
	}
	got, err := repair.Repair(base, journal.Account{Header: journal.Header{Base: base, Refreshed: base}, Steps: steps{updated, created}})
	must(t, err)
	wantJSON(t, got.State, `{`+top+`, "serial": 4, "resources": [`+data+`,
		{"mode": "managed", "type": "x", "name": "a", "provider": "p.alias", "future": 2, "instances": [
			{"index_key": 0, "schema_version": 2, "attributes": {"list": [2, 1]}, "dependencies": ["x.old"], "future": 3},
			{"index_key": 1, "schema_version": 2, "attributes": {"n": 12345678901234567890.10}, "private": "bmV3", "dependencies": ["x.new"],
				"sensitive_attributes": [[{"type": "get_attr", "value": "n"}]], "identity": {"k": "v"}, "identity_schema_version": 4, "create_before_destroy": true}]}]}`)
	if len(got.Restored) != 2 {
		t.Errorf("restored %d steps", len(got.Restored))
	}
}

func TestRepairMakesAFirstState(t *testing.T) {
	created := create("a", "1", unprovisioned)
	created.Address, created.Module, created.IndexKey, created.Provider = `module.m[0].x.a["k"]`, "module.m[0]", []byte(`"k"`), "p"
	account := journal.Account{Header: journal.Header{Run: "r", EngineVersion: "0.13.7"}, Steps: steps{created}}
	got, err := repair.Repair(nil, account)
	must(t, err)
	other, err := repair.Repair([]byte(`{"version": 4, "serial": 0, "lineage": ""}`), account)
	must(t, err)
	parsed, err := statefile.Parse(other.State)
	must(t, err)
	wantJSON(t, got.State, `{"version": 4, "terraform_version": "0.13.7", "serial": 1, "lineage": "`+parsed.Lineage+`", "resources": [
		{"module": "module.m[0]", "mode": "managed", "type": "x", "name": "a", "each": "map", "provider": "p", "instances": [
			{"index_key": "k", "status": "tainted", "schema_version": 0, "attributes": {"id": "1", "value": ""}}]}]}`)
	if len(parsed.Lineage) != 36 || !cmp.Equal(got.Tainted, []string{created.Address}) {
		t.Errorf("lineage %q, tainted %q", parsed.Lineage, got.Tainted)
	}
}

func TestRepairKnowsAnAnswerThatTheEngineHasNormalized(t *testing.T) {
	created := create("a", "")
	created.Answer.New = []byte(`{"value": null, "id": "1", "tags": {}, "set": [2.0, 1]}`)
	found := bytes.Replace(state(1, "a=1"), []byte(`"id"`), []byte(`"set":[1,2],"id"`), 1)
	if got, err := repair.Repair(found, journal.Account{Steps: steps{created}}); err != nil || got.State != nil {
		t.Errorf("got %s, %v", got.State, err)
	}
}

func TestRepairFollowsAMoveToAnotherTypeWithoutRefreshed(t *testing.T) {
	moved := update("a", "1", "1.v")
	moved.PreviousAddress = "y.a"
	base := bytes.Replace(state(1, "a=1"), []byte(`"x"`), []byte(`"y"`), 1)
	account := journal.Account{Header: journal.Header{Base: base}, Steps: steps{moved}}
	got, err := repair.Repair(base, account)
	must(t, err)
	again, err := repair.Repair(got.State, account)
	if err != nil || again.State != nil || !cmp.Equal(listing(t, got.State), []string{"a=1.v"}) || bytes.Contains(got.State, []byte(`"y"`)) {
		t.Errorf("got %s, then %s, %v", got.State, again.State, err)
	}
}
