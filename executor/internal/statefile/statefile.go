// Package statefile reads and writes version 4 states. It keeps the fields that
// it does not know, and every number as it is spelled.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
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

// split fills known, and gives the fields that it would not write back, with the named list apart.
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
