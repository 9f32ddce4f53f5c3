package api

// Run is one run in full.
type Run struct {
	RunSummary
	Commit string   `json:"commit"`
	Engine string   `json:"engine,omitempty"`
	Flags  []string `json:"flags,omitempty"`
	// Plan is the run whose plan an apply applies.
	Plan     string   `json:"plan,omitempty"`
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Phases   []Phase  `json:"phases"`
}

// Phase is a part of a run, such as "queue", "checkout", "init" or "plan".
type Phase struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// PlanFilter picks a plan's resources.
type PlanFilter struct {
	// Action is one of Plan.Actions.
	Action string `query:"action"`
	// Search is part of an address.
	Search string `query:"search"`
	Offset int    `query:"offset"`
	Limit  int    `query:"limit"`
}

// Plan is part of a plan's changes.
type Plan struct {
	// Actions counts all of its resources by action.
	Actions map[string]int `json:"actions"`
	// Matching counts those that pass the filter, of which Resources are a page.
	Matching  int              `json:"matching"`
	Resources []ResourceChange `json:"resources"`
}

// ResourceChange is what a plan does to a resource or an output.
type ResourceChange struct {
	Address string `json:"address"`
	Module  string `json:"module,omitempty"`
	Action  string `json:"action"`
}

// ResourceProgress is how far an apply is with one resource.
type ResourceProgress struct {
	Address string `json:"address"`
	Action  string `json:"action"`
	State   string `json:"state"`
}

// LogChunk is part of a log.
type LogChunk struct {
	Text string `json:"text"`
	// Offset is where it starts and Next where the following one does.
	Offset int64 `json:"offset"`
	Next   int64 `json:"next"`
	// Ended is set if nothing will follow.
	Ended bool `json:"ended"`
}

// LogMatches are the lines that a search has found.
type LogMatches struct {
	Lines []LogLine `json:"lines"`
	// More is set if there are others.
	More bool `json:"more"`
}

// LogLine is one line of a log.
type LogLine struct {
	Offset int64  `json:"offset"`
	Text   string `json:"text"`
}
