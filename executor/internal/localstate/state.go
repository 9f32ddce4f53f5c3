package localstate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

var providerAddress = regexp.MustCompile(`provider\["([^"]+)"\]`)

// Contents is what Sluice needs to know of a state.
type Contents struct {
	// Resources counts the instances of managed resources.
	Resources int
	// Outputs counts the root module's outputs.
	Outputs int
	// Providers are the addresses of the plugins that its resources need.
	Providers []string
	// Opaque is set for an encrypted or very old state, of which nothing is known.
	Opaque bool

	// Snapshot has no Digest if there is no managed object.
	Snapshot stack.Snapshot
	// IDs is like the snapshot's Digest, without the addresses. Schemas is the sum of
	// the objects' schema versions, and so rises with any upgrade that can respell an id.
	IDs     string
	Schemas uint64
}

type instance struct {
	Key           json.RawMessage `json:"index_key"`
	Deposed       string          `json:"deposed"`
	SchemaVersion uint64          `json:"schema_version"`
	Attributes    identified      `json:"attributes"`
	Flat          identified      `json:"attributes_flat"`
}

type identified struct {
	ID json.RawMessage `json:"id"`
}

// compact undoes the indentation that only some engines write.
func compact(value json.RawMessage) []byte {
	text, _ := json.Marshal(value) //nolint:errchkjson // It has just been decoded.
	return text
}

func digestOf(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

// Parse reads a state. No text at all is an empty state.
func Parse(text []byte) (Contents, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return Contents{}, nil
	}
	var state struct {
		Version   int                 `json:"version"`
		Lineage   string              `json:"lineage"`
		Serial    uint64              `json:"serial"`
		Outputs   map[string]struct{} `json:"outputs"`
		Resources []struct {
			Mode      string     `json:"mode"`
			Module    string     `json:"module"`
			Type      string     `json:"type"`
			Name      string     `json:"name"`
			Provider  string     `json:"provider"`
			Instances []instance `json:"instances"`
		} `json:"resources"`
	}
	if json.Unmarshal(text, &state) != nil {
		return Contents{}, errors.New("the state is not valid JSON")
	}
	contents := Contents{Outputs: len(state.Outputs), Opaque: state.Version < 4}
	var objects, ids []string
	for _, resource := range state.Resources {
		if resource.Mode == "managed" {
			contents.Resources += len(resource.Instances)
			for _, i := range resource.Instances {
				id := i.Attributes.ID
				if id == nil {
					id = i.Flat.ID
				}
				ids = append(ids, string(compact(id)))
				objects = append(objects, fmt.Sprintf("%q %q %q %s %q %s", resource.Module, resource.Type, resource.Name, compact(i.Key), i.Deposed, compact(id)))
				contents.Schemas += i.SchemaVersion
			}
		}
		match := providerAddress.FindStringSubmatch(resource.Provider)
		if match != nil && match[1] != "terraform.io/builtin/terraform" && !slices.Contains(contents.Providers, match[1]) {
			contents.Providers = append(contents.Providers, match[1])
		}
	}
	contents.Snapshot = stack.Snapshot{Lineage: state.Lineage, Serial: state.Serial, Digest: digestOf(objects)}
	contents.IDs = digestOf(ids)
	return contents, nil
}
