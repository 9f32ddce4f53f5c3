// Package plandiff is a plan as people read it: resources and outputs with the
// attributes that change. It never holds a sensitive value.
package plandiff

// Actions are the values of Change.Action, the gravest first. "move" and
// "import" are for a resource to which nothing else happens, and "drift" is for
// what a refresh-only plan has found.
var Actions = []string{"unknown", "delete", "replace", "update", "create", "invoke", "forget", "import", "move", "drift", "read"}

// Change is what a plan does to a resource, or to "output.<name>".
type Change struct {
	Address string `json:"address"`
	// Module is the start of Address, and empty in the root module.
	Module string `json:"module,omitempty"`
	Output bool   `json:"output,omitempty"`
	Action string `json:"action"`
	// Reason is the engine's, such as "replace_because_tainted".
	Reason    string `json:"reason,omitempty"`
	MovedFrom string `json:"moved_from,omitempty"`
	Imported  bool   `json:"imported,omitempty"`
	// Deposed is the key of an object that an earlier replacement left behind.
	Deposed    string      `json:"deposed,omitempty"`
	Attributes []Attribute `json:"attributes,omitempty"`
	// Omitted counts the changed attributes for which there was no room.
	Omitted int `json:"omitted,omitempty"`
}

// Attribute is one value that changes.
type Attribute struct {
	// Path is like `rule[0].tags["a b"]`, and empty for the whole of an output.
	Path string `json:"path"`
	// Before and After are JSON, and empty for null.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Lines replace both, for a text of several lines or a JSON document.
	Lines []Line `json:"lines,omitempty"`
	// Unknown says that the new value is known only after the apply.
	Unknown bool `json:"unknown,omitempty"`
	// Sensitive says that the values are left out.
	Sensitive         bool `json:"sensitive,omitempty"`
	ForcesReplacement bool `json:"forces_replacement,omitempty"`
	// Cut says that a value is longer than shown.
	Cut bool `json:"cut,omitempty"`
}

// Line is one line of a text that changes.
type Line struct {
	// Op is "+", "-", " " for a line that stays, or "…" for a number of those.
	Op   string `json:"op"`
	Text string `json:"text"`
}

// Filter picks a page of changes.
type Filter struct {
	// Action is one of Actions.
	Action string `query:"action"`
	// Search is part of an address, in any case.
	Search string `query:"search"`
	Offset int    `query:"offset"`
	// Limit is 50 if zero, and at most 500. A page of large changes has fewer.
	Limit int `query:"limit"`
}

// Page is part of a plan's changes, sorted by module, with the outputs last.
type Page struct {
	// Actions counts all of the plan's changes by action.
	Actions map[string]int `json:"actions"`
	// Matching counts those that pass the filter.
	Matching  int      `json:"matching"`
	Resources []Change `json:"resources"`
	// Next is the offset of the following page, or zero.
	Next int `json:"next,omitempty"`
	// Unmarked says that the engine is too old to tell which values are sensitive, so all are taken to be.
	Unmarked bool `json:"unmarked,omitempty"`
}
