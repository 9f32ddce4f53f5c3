package localstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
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
}

// Parse reads a state. No text at all is an empty state.
func Parse(text []byte) (Contents, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return Contents{}, nil
	}
	var state struct {
		Version   int                 `json:"version"`
		Outputs   map[string]struct{} `json:"outputs"`
		Resources []struct {
			Mode      string     `json:"mode"`
			Provider  string     `json:"provider"`
			Instances []struct{} `json:"instances"`
		} `json:"resources"`
	}
	if json.Unmarshal(text, &state) != nil {
		return Contents{}, errors.New("the state is not valid JSON")
	}
	contents := Contents{Outputs: len(state.Outputs), Opaque: state.Version < 4}
	for _, resource := range state.Resources {
		if resource.Mode == "managed" {
			contents.Resources += len(resource.Instances)
		}
		match := providerAddress.FindStringSubmatch(resource.Provider)
		if match != nil && match[1] != "terraform.io/builtin/terraform" && !slices.Contains(contents.Providers, match[1]) {
			contents.Providers = append(contents.Providers, match[1])
		}
	}
	return contents, nil
}
