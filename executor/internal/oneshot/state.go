package oneshot

import (
	"encoding/json"

	"github.com/sluice/sluice/executor/internal/statefile"
)

// Stored is a managed resource instance in a state.
type Stored struct {
	Address, Type string
	SchemaVersion uint64
	Attributes    json.RawMessage
	Tainted       bool
}

const deposedMark = " (deposed)"

// ParseState returns a state's instances. No text at all is an empty state.
func ParseState(text []byte) ([]Stored, error) {
	state, err := statefile.Parse(text)
	if err != nil {
		return nil, err
	}
	var stored []Stored
	for _, o := range state.Objects {
		if o.Resource.Mode != statefile.Managed {
			continue
		}
		address := o.Address()
		if o.Deposed != "" {
			address += deposedMark
		}
		stored = append(stored, Stored{
			Address: address, Type: o.Resource.Type, SchemaVersion: o.SchemaVersion, Attributes: o.Attributes, Tainted: o.Status == statefile.Tainted,
		})
	}
	return stored, nil
}
