package stack

// Rollout limits how the stacks of one directory, such as its tenants, are applied.
type Rollout struct {
	// Group is the same for stacks that share the limits, and empty where there are none.
	Group string `json:"group,omitempty"`
	// Wave counts from zero. A wave starts when all earlier ones are applied.
	Wave int `json:"wave,omitempty"`
	// MaxParallel and StopAfterFailures are zero for no limit.
	MaxParallel       int `json:"max_parallel,omitempty"`
	StopAfterFailures int `json:"stop_after_failures,omitempty"`
}
