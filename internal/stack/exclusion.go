package stack

// Exclusion names the actions that `terragrunt run --all` would leave a unit out of.
type Exclusion struct {
	Plan    bool `json:"plan,omitempty"`
	Apply   bool `json:"apply,omitempty"`
	Destroy bool `json:"destroy,omitempty"`
}

// Or returns the actions that either leaves out.
func (e Exclusion) Or(other Exclusion) Exclusion {
	return Exclusion{Plan: e.Plan || other.Plan, Apply: e.Apply || other.Apply, Destroy: e.Destroy || other.Destroy}
}
