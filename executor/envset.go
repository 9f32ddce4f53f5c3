package executor

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// EnvSet adds variables to the environment of the runs that it matches.
// {tenant}, {dir} and {workspace} expand in its values and arguments.
type EnvSet struct {
	// Repos are globs on "host/owner/name"; none means all.
	Repos []string
	// Stacks are globs on a stack's address and its trusted name; none means all.
	Stacks []string
	// Phases are Plan, which covers Inspect, and Apply, which covers Recover, Import and StateRm; none means both.
	Phases []runspec.Op
	Values []stack.Setting
	// Command prints NAME=value lines or a JSON object, which win over Values.
	// The supervisor runs it in the server's directory, without a shell.
	Command []string
}

func (s EnvSet) validate(secrets []string) error {
	for _, glob := range slices.Concat(s.Repos, s.Stacks) {
		if !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("%q is not a valid glob", glob)
		}
	}
	for _, phase := range s.Phases {
		if phase != runspec.Plan && phase != runspec.Apply {
			return fmt.Errorf("%q is not a phase; use plan or apply", phase)
		}
	}
	for _, value := range s.Values {
		if !environment.ValidName(value.Name) {
			return fmt.Errorf("%q is not a variable's name", value.Name)
		}
		if environment.Holds(value.Value, secrets) {
			return fmt.Errorf("%s holds one of the server's own secrets; give runs a credential of their own", value.Name)
		}
	}
	if environment.Holds(strings.Join(s.Command, " "), secrets) {
		return errors.New("the command holds one of the server's own secrets; give it a credential of its own")
	}
	return nil
}

func (s EnvSet) matches(spec runspec.Spec) bool {
	if spec.Op == runspec.RunHooks && len(s.Stacks) > 0 {
		return false
	}
	phase := runspec.Plan
	if spec.Op.ChangesState() || spec.Op == runspec.RunHooks && spec.HookPhase == runspec.Apply {
		phase = runspec.Apply
	}
	// Forges ignore case in a repository's name.
	repo := func(glob string) bool {
		return doublestar.MatchUnvalidated(strings.ToLower(glob), strings.ToLower(spec.Source.Repo))
	}
	named := func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, spec.Stack.Address()) ||
			spec.TrustedName != "" && doublestar.MatchUnvalidated(glob, spec.TrustedName)
	}
	return (len(s.Phases) == 0 || slices.Contains(s.Phases, phase)) &&
		(len(s.Repos) == 0 || slices.ContainsFunc(s.Repos, repo)) &&
		(len(s.Stacks) == 0 || slices.ContainsFunc(s.Stacks, named))
}

// plainWord cannot be taken for an option or for shell syntax.
var plainWord = regexp.MustCompile(`^([\pL\pN_.][\pL\pN_./@+=,:-]*)?$`)

func (s EnvSet) expand(def stack.Definition) (environment.Set, error) {
	var pairs []string
	for _, placeholder := range []stack.Setting{
		{Name: "{tenant}", Value: def.Tenant}, {Name: "{dir}", Value: def.Dir}, {Name: "{workspace}", Value: def.Workspace},
	} {
		// A repository chooses these names, and the operator's command may be a shell's.
		if strings.Contains(strings.Join(s.Command, " "), placeholder.Name) && !plainWord.MatchString(placeholder.Value) {
			return environment.Set{}, failure.New(
				"this stack's %s has characters that cannot be passed to an environment set's command; rename it", placeholder.Name)
		}
		pairs = append(pairs, placeholder.Name, placeholder.Value)
	}
	replacer := strings.NewReplacer(pairs...)
	var set environment.Set
	for _, value := range s.Values {
		set.Values = append(set.Values, stack.Setting{Name: value.Name, Value: replacer.Replace(value.Value)})
	}
	for _, argument := range s.Command {
		set.Command = append(set.Command, replacer.Replace(argument))
	}
	return set, nil
}

// envSetsFor gives the sets that match the run, expanded.
func envSetsFor(sets []EnvSet, spec runspec.Spec) ([]environment.Set, error) {
	var matched []environment.Set
	for _, set := range sets {
		if !set.matches(spec) {
			continue
		}
		expanded, err := set.expand(spec.Stack)
		if err != nil {
			return nil, err
		}
		matched = append(matched, expanded)
	}
	return matched, nil
}
