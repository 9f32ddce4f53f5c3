package oneshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Stored is a managed resource instance in a state.
type Stored struct {
	Address, Type string
	SchemaVersion uint64
	Attributes    json.RawMessage
	Tainted       bool
}

// ParseState gives a state's instances. No text at all is an empty state.
func ParseState(text []byte) ([]Stored, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	var state struct {
		Version   int
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []struct {
				Key             json.RawMessage `json:"index_key"`
				SchemaVersion   uint64          `json:"schema_version"`
				Status, Deposed string
				Attributes      json.RawMessage
			}
		}
	}
	if json.Unmarshal(text, &state) != nil || state.Version != 4 {
		return nil, errors.New("the state is in a format that Sluice does not read")
	}
	var stored []Stored
	for _, resource := range state.Resources {
		if resource.Mode != "managed" {
			continue
		}
		name := resource.Type + "." + resource.Name
		if resource.Module != "" {
			name = resource.Module + "." + name
		}
		for _, i := range resource.Instances {
			address := name + spellKey(i.Key)
			if i.Deposed != "" {
				address += deposedMark
			}
			stored = append(stored, Stored{
				Address: address, Type: resource.Type, SchemaVersion: i.SchemaVersion, Attributes: i.Attributes, Tainted: i.Status == "tainted",
			})
		}
	}
	return stored, nil
}

const deposedMark = " (deposed)"

// spellKey writes a key as the engines do in an address.
func spellKey(key json.RawMessage) string {
	var text string
	switch {
	case len(key) == 0:
		return ""
	case json.Unmarshal(key, &text) == nil:
		key = hclwrite.TokensForValue(cty.StringVal(text)).Bytes()
	}
	return fmt.Sprintf("[%s]", key)
}
