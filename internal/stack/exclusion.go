package stack

// Exclusion names the actions that `terragrunt run --all` would leave a unit out of.
type Exclusion struct {
	Plan    bool `json:"plan,omitempty"`
	Apply   bool `json:"apply,omitempty"`
	Destroy bool `json:"destroy,omitempty"`
}
