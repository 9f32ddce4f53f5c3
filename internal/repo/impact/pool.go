package impact

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/repo/discover"
	"github.com/sluice/sluice/internal/stack"
)

// home gives the guards of the place that s gets its pool from. A pool grants
// rights, so a name or a state, which the change can choose, leads to no other place.
func (c *comparison) home(a *authority, s *subject) stack.Guards {
	// A directory can be named like the address of another's workspace.
	here := slices.DeleteFunc(slices.Clone(a.byAddress[s.Address()]), func(other *discover.Stack) bool { return other.Dir != s.Dir })
	if same := match([]*discover.Stack{s.Stack}, here)[s.Stack]; same != nil {
		return same.Guards
	}
	if len(here) > 0 && !slices.ContainsFunc(here, func(other *discover.Stack) bool { return other.Guards.Pool != here[0].Guards.Pool }) {
		return here[0].Guards
	}
	guards := a.trusted.layout.Resolution.GuardsOf(s.Definition)
	if s.removed && c.baseIsTrusted && guards.Pool == c.changed.Resolution.GuardsOf(s.Definition).Pool {
		// Its entry may have gone with the merge, and no later commit has named another pool.
		return s.Guards
	}
	return guards
}

// inPoolOf puts a stack into the pool of its home, which it gets only along with the guards that hold there.
func inPoolOf(home, guards stack.Guards) stack.Guards {
	if home.Pool == "" && guards.Pool == "" {
		return guards
	}
	return home.And(guards)
}

// poolWarnings explains why a stack that has moved may lack the credentials for its state.
func (a *authority) poolWarnings(s *subject, pool string) []string {
	owners := a.byState[s.State]
	if len(owners) == 0 || slices.ContainsFunc(owners, func(owner *discover.Stack) bool { return owner.Guards.Pool == pool }) {
		return nil
	}
	return []string{fmt.Sprintf("The default branch puts this stack in the pool %q, but its state is that of %s, in %q. To keep that pool, first merge an entry that sets it for %s.",
		cmp.Or(pool, stack.DefaultPool), owners[0].Name, cmp.Or(owners[0].Guards.Pool, stack.DefaultPool), s.Address())}
}
