package stack

// Counts are a plan's totals. As in Terraform's own summary, a replacement
// counts as one Add and one Destroy.
type Counts struct {
	Add     int `json:"add,omitempty"`
	Change  int `json:"change,omitempty"`
	Destroy int `json:"destroy,omitempty"`
	Import  int `json:"import,omitempty"`
	Move    int `json:"move,omitempty"`
	Forget  int `json:"forget,omitempty"`
	Outputs int `json:"outputs,omitempty"`
	// CleanUp counts the finished jobs that are removed. Destroy leaves them out.
	CleanUp int `json:"clean_up,omitempty"`
	// Invoke counts Terraform's actions, by which a provider does something that no state records.
	Invoke int `json:"invoke,omitempty"`
}

// Plus adds two totals.
func (c Counts) Plus(other Counts) Counts {
	return Counts{
		Add:     c.Add + other.Add,
		Change:  c.Change + other.Change,
		Destroy: c.Destroy + other.Destroy,
		Import:  c.Import + other.Import,
		Move:    c.Move + other.Move,
		Forget:  c.Forget + other.Forget,
		Invoke:  c.Invoke + other.Invoke,
		Outputs: c.Outputs + other.Outputs,
		CleanUp: c.CleanUp + other.CleanUp,
	}
}
