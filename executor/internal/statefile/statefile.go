// Package statefile reads and writes version 4 states. It keeps the fields that
// it does not know, and every number as it is spelled.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// errFormat is for an encrypted, very old or broken state. It hides the decoder's error, which can quote a value.
var errFormat = errors.New("the state is in a format that Sluice does not read")

// State has its objects in one list. The zero value stands for no state at all.
type State struct {
	Version       int      `json:"version"`
	EngineVersion string   `json:"terraform_version,omitempty"`
	Serial        uint64   `json:"serial"`
	Lineage       string   `json:"lineage"`
	Objects       []Object `json:"-"`
	other         fields
}

type fields map[string]json.RawMessage

// Parse reads a state. No text at all is an empty state.
func Parse(text []byte) (State, error) {
	var state State
	if len(bytes.TrimSpace(text)) == 0 {
		return state, nil
	}
	if err := state.read(text); err != nil || state.Version != 4 {
		return State{}, errFormat
	}
	return state, nil
}

func (s *State) read(text []byte) (err error) {
	var entries []json.RawMessage
	if s.other, entries, err = split(text, s, "resources"); err != nil {
		return err
	}
	for _, entry := range entries {
		var resource Resource
		var instances []json.RawMessage
		if resource.other, instances, err = split(entry, &resource, "instances"); err != nil {
			return err
		}
		for _, instance := range instances {
			object := Object{Resource: resource}
			if object.other, _, err = split(instance, &object, ""); err != nil {
				return err
			}
			s.Objects = append(s.Objects, object)
		}
	}
	return nil
}

// Marshal writes the state. A resource has the entry that its first object has, and none without an object.
func (s State) Marshal() ([]byte, error) {
	var resources []Resource
	instances := map[string][]fields{}
	for _, object := range s.Objects {
		instance, err := join(object, object.other, "", nil)
		if err != nil {
			return nil, err
		}
		address := object.Resource.Address()
		if instances[address] == nil {
			resources = append(resources, object.Resource)
		}
		instances[address] = append(instances[address], instance)
	}
	entries := []fields{}
	for _, resource := range resources {
		entry, err := join(resource, resource.other, "instances", instances[resource.Address()])
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	all, err := join(s, s.other, "resources", entries)
	if err != nil {
		return nil, err
	}
	return json.MarshalIndent(all, "", "  ")
}

// split fills known, and returns the fields that it would not write back, with the named list apart.
func split[T any](text []byte, known *T, list string) (other fields, items []json.RawMessage, err error) {
	if err := errors.Join(json.Unmarshal(text, known), json.Unmarshal(text, &other)); err != nil {
		return nil, nil, err
	}
	written, err := join(known, nil, "", nil)
	if err == nil && list != "" && other[list] != nil {
		err = json.Unmarshal(other[list], &items)
		delete(other, list)
	}
	maps.DeleteFunc(other, func(name string, _ json.RawMessage) bool { return written[name] != nil })
	return other, items, err
}

// join undoes split.
func join[T any](known T, other fields, list string, items []fields) (fields, error) {
	text, err := json.Marshal(known)
	if err != nil {
		return nil, err
	}
	var all fields
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, err
	}
	for name, value := range other {
		if all[name] == nil {
			all[name] = value
		}
	}
	if list != "" {
		all[list], err = json.Marshal(items)
	}
	return all, err
}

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
