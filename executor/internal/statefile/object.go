package statefile

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// The values of Resource.Mode and Object.Status that matter to Sluice.
const (
	Managed = "managed"
	Tainted = "tainted"
)

// Resource is the entry under which a state lists objects.
type Resource struct {
	Module   string `json:"module,omitempty"`
	Mode     string `json:"mode"`
	Type     string `json:"type"`
	Name     string `json:"name"`
	Each     string `json:"each,omitempty"`
	Provider string `json:"provider,omitempty"`
	other    fields
}

// Address has no instance key.
func (r Resource) Address() string {
	address := r.Type + "." + r.Name
	if r.Mode != Managed {
		address = r.Mode + "." + address
	}
	if r.Module != "" {
		address = r.Module + "." + address
	}
	return address
}

// Object is an instance's current object, or one of its deposed ones.
type Object struct {
	Resource Resource        `json:"-"`
	Key      json.RawMessage `json:"index_key,omitempty"`
	Status   string          `json:"status,omitempty"`
	Deposed  string          `json:"deposed,omitempty"`
	// Provider stands in for the resource's where OpenTofu's provider has for_each.
	Provider              string          `json:"provider,omitempty"`
	SchemaVersion         uint64          `json:"schema_version"`
	Attributes            json.RawMessage `json:"attributes,omitempty"`
	FlatAttributes        json.RawMessage `json:"attributes_flat,omitempty"`
	SensitiveAttributes   json.RawMessage `json:"sensitive_attributes,omitempty"`
	Identity              json.RawMessage `json:"identity,omitempty"`
	IdentitySchemaVersion uint64          `json:"identity_schema_version,omitempty"`
	Private               []byte          `json:"private,omitempty"`
	Dependencies          []string        `json:"dependencies,omitempty"`
	CreateBeforeDestroy   bool            `json:"create_before_destroy,omitempty"`
	other                 fields
}

// Address is the instance's, spelled as in a plan.
func (o Object) Address() string {
	key := o.Key
	if len(key) == 0 || string(key) == "null" {
		return o.Resource.Address()
	}
	var text string
	if json.Unmarshal(key, &text) == nil {
		key = hclwrite.TokensForValue(cty.StringVal(text)).Bytes()
	}
	return fmt.Sprintf("%s[%s]", o.Resource.Address(), key)
}
