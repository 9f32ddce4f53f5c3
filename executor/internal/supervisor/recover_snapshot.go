package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// snapshot is what a recovery compares of a state.
type snapshot struct {
	Lineage   string            `json:"lineage"`
	Serial    uint64            `json:"serial"`
	Outputs   json.RawMessage   `json:"outputs"`
	Resources []json.RawMessage `json:"resources"`
	Encrypted string            `json:"encrypted_data"`
}

func parseSnapshot(text []byte) (s snapshot, err error) {
	err = json.Unmarshal(text, &s)
	return s, err
}

// sameAs leaves out lineage and serial, which a push changes.
func (s snapshot) sameAs(text []byte) bool {
	other, err := parseSnapshot(text)
	return err == nil && slices.Equal(s.content(), other.content())
}

func (s snapshot) content() []string {
	var content []string
	for _, part := range append([]json.RawMessage{s.Outputs}, s.Resources...) {
		var compact bytes.Buffer
		_ = json.Compact(&compact, part) // It has been parsed.
		content = append(content, compact.String())
	}
	return content
}

// succeeding returns the snapshot's text the serial after found's, unless found is unrelated or newer.
// A backend that fails before it counts leaves the file with found's own serial,
// which will do only if found is known to be the apply's work.
func (s snapshot) succeeding(found, text []byte, explained bool) ([]byte, error) {
	if len(found) == 0 {
		return text, nil
	}
	present, err := parseSnapshot(found)
	var fields map[string]json.RawMessage
	if err := errors.Join(err, json.Unmarshal(text, &fields)); err != nil {
		return nil, err
	}
	if present.Lineage != s.Lineage || present.Serial > s.Serial || present.Serial == s.Serial && !explained {
		return nil, fmt.Errorf("the backend has serial %d of lineage %q, and the file serial %d of %q", present.Serial, present.Lineage, s.Serial, s.Lineage)
	}
	fields["serial"] = fmt.Append(nil, present.Serial+1)
	// Escapes would change the text of values, which is compared after the push.
	var next bytes.Buffer
	encoder := json.NewEncoder(&next)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(fields)
	return next.Bytes(), err
}
