package impact

import "github.com/sluice/sluice/internal/repo/discover"

// Environment is what is known of the variables that runs get.
type Environment = discover.Environment

// In has a new Analyzer count what env may make stacks read or skip. It returns a.
func (a *Analyzer) In(env Environment) *Analyzer {
	a.finder = discover.NewFinderIn(env)
	return a
}
