package journal

import (
	"encoding/json"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
)

func TestAReplacementKeepsTheOldObjectsMarks(t *testing.T) {
	for _, c := range []struct{ change, want string }{
		{`{"actions": ["delete", "create"], "before_sensitive": {"a": true}, "after_sensitive": {"b": true}}`, `{"a":true,"b":true}`},
		{`{"actions": ["create", "delete"], "before_sensitive": {"l": [false, {"a": true}]}, "after_sensitive": {"l": [true]}}`, `{"l":[true,{"a":true}]}`},
		{`{"actions": ["delete", "create"], "before_sensitive": {"a": true}, "after_sensitive": {}}`, `{"a":true}`},
		{`{"actions": ["update"], "before_sensitive": {"a": true}, "after_sensitive": {}}`, `{}`},
		{`{"actions": ["delete", "create"]}`, `null`},
	} {
		var change tfjson.Change
		if err := json.Unmarshal([]byte(c.change), &change); err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(marksAfter(&change)); string(got) != c.want {
			t.Errorf("%s gives %s, want %s", c.change, got, c.want)
		}
	}
}
