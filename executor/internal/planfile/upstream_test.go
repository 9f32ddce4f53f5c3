package planfile

import (
	"encoding/json"
	"fmt"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
)

func TestOnlyOutputsThatWereReadAreCompared(t *testing.T) {
	readingsOf := func(values string) []Reading {
		var plan tfjson.Plan
		plan.UseJSONNumber(true)
		text := fmt.Sprintf(`{"format_version": "1.2", "prior_state": {"format_version": "1.0", "values": {"root_module": {"resources": [
			{"address": "data.tfe_outputs.net", "mode": "data", "type": "tfe_outputs", "values": {"values": %[1]s}},
			{"address": "data.http.other", "mode": "data", "type": "http", "values": {"outputs": %[1]s}},
			{"address": "data.terraform_remote_state.later", "mode": "data", "type": "terraform_remote_state", "values": {"outputs": %[1]s}}]}}},
			"resource_changes": [{"address": "data.terraform_remote_state.later", "mode": "data", "change": {"actions": ["read"]}}]}`, values)
		if err := json.Unmarshal([]byte(text), &plan); err != nil {
			t.Fatal(err)
		}
		readings, err := Readings(&plan, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return readings
	}
	planned := readingsOf(`{"same": {"a": 1, "b": 2}, "large": 9007199254740992, "gone": null}`)
	changed, unread := CompareReadings(planned, readingsOf(`{"same": {"b": 2, "a": 1}, "large": 9007199254740993, "new": null}`))
	if got, want := fmt.Sprint(changed, unread), "[data.tfe_outputs.net (gone, large, new)] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
