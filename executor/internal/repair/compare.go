package repair

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/journal"
)

// alike compares two objects' attributes as far as they survive a provider's SDK
// and the engine: null is like empty, and without a schema any list may be a set.
func alike(a, b json.RawMessage) bool {
	return present(a) && present(b) && (bytes.Equal(a, b) || canonical(decode(a)) == canonical(decode(b)))
}

// exactly reports whether writing an answer over an object would add nothing.
func exactly(o object, answer *journal.Answer) bool {
	return reflect.DeepEqual(decode(o.Attributes), decode(answer.New)) && bytes.Equal(o.Private, answer.Private)
}

// refreshOf reports whether a refresh or a schema upgrade can have made one object of another.
func refreshOf(now, was object) bool {
	switch id := idOf(was); {
	case id != "" && idOf(now) != "":
		return id == idOf(now)
	case present(was.Identity) && present(now.Identity) && was.IdentitySchemaVersion == now.IdentitySchemaVersion:
		return alike(was.Identity, now.Identity)
	}
	// With nothing to tell it by, what both have must agree.
	before, _ := decode(was.Attributes).(map[string]any)
	after, _ := decode(now.Attributes).(map[string]any)
	shared := false
	for name, value := range before {
		if a, b := canonical(value), canonical(after[name]); a != "" && b != "" {
			if a != b {
				return false
			}
			shared = true
		}
	}
	return shared
}

func unchanged(a, b object) bool {
	return a.Deposed == b.Deposed && a.Status == b.Status &&
		canonical(decode(attributesOf(a))) == canonical(decode(attributesOf(b)))
}

func attributesOf(o object) json.RawMessage {
	if present(o.Attributes) {
		return o.Attributes
	}
	return o.FlatAttributes
}

func idOf(o object) string {
	attributes, _ := decode(attributesOf(o)).(map[string]any)
	return canonical(attributes["id"])
}

func present(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

func decode(text json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // It is part of a document that was parsed, or else empty.
	return value
}

// canonical spells a JSON value so that values which are alike are equal. What is null or empty returns "".
func canonical(value any) string {
	var parts []string
	brackets := "[%s]"
	switch value := value.(type) {
	case bool:
		return strconv.FormatBool(value)
	case string:
		if value != "" {
			return strconv.Quote(value)
		}
	case json.Number:
		if number, ok := new(big.Rat).SetString(value.String()); ok {
			return number.RatString()
		}
		return value.String()
	case []any:
		for _, item := range value {
			parts = append(parts, canonical(item))
		}
	case map[string]any:
		brackets = "{%s}"
		for name, item := range value {
			if text := canonical(item); text != "" {
				parts = append(parts, strconv.Quote(name)+":"+text)
			}
		}
	}
	if len(parts) == 0 {
		return ""
	}
	slices.Sort(parts)
	return fmt.Sprintf(brackets, strings.Join(parts, ","))
}
