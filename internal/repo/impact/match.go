package impact

import (
	"github.com/sluice/sluice/internal/repo/discover"
	"github.com/sluice/sluice/internal/stack"
)

// likeness is the part of a stack's identity that one round of match compares.
type likeness struct {
	address, name string
	state         stack.StateID
}

// match gives, for each of stacks, the one among others that is the same stack
// at another commit or under another config. A name alone does not make it so.
func match(stacks, others []*discover.Stack) map[*discover.Stack]*discover.Stack {
	pairs := make(map[*discover.Stack]*discover.Stack, len(stacks))
	taken := make(map[*discover.Stack]bool, len(others))
	sharing := map[string]int{}
	for _, other := range others {
		sharing[other.Address()]++
	}
	for _, likenessOf := range []func(*discover.Stack) likeness{
		func(s *discover.Stack) likeness { return likeness{s.Address(), s.Name, s.State} },
		func(s *discover.Stack) likeness { return likeness{address: s.Address(), state: s.State} },
		func(s *discover.Stack) likeness { return likeness{address: s.Address(), name: s.Name} },
		func(s *discover.Stack) likeness { return likeness{state: s.State} },
		func(s *discover.Stack) likeness {
			if sharing[s.Address()] > 1 {
				// The address does not say which of them it is.
				return likeness{s.Address(), s.Name, s.State}
			}
			return likeness{address: s.Address()}
		},
	} {
		free := map[likeness][]*discover.Stack{}
		for _, other := range others {
			if !taken[other] {
				free[likenessOf(other)] = append(free[likenessOf(other)], other)
			}
		}
		for _, s := range stacks {
			if pairs[s] != nil {
				continue
			}
			if key := likenessOf(s); len(free[key]) > 0 {
				pairs[s], free[key] = free[key][0], free[key][1:]
				taken[pairs[s]] = true
			}
		}
	}
	return pairs
}
