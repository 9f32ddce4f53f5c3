package atlantis

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

// addGlobs keeps a glob beside its matches, so that a directory that a pull
// request adds finds its guards on the default branch.
func (t *translation) addGlobs(discovers bool) {
	var globs []entry
	all, seen := slices.Concat(t.entries, t.unmatched), map[string]bool{"": true}
	for _, e := range all {
		if seen[e.glob] {
			continue
		}
		seen[e.glob] = true
		// These inherit from the glob, or may share a later directory with it.
		reached := slices.DeleteFunc(slices.Clone(all), func(other entry) bool {
			inherits := other.Dir != "" && matchesDir(e.glob, other.Dir)
			return !inherits && (other.glob == "" || !globsMayOverlap(e.glob, other.glob))
		})
		s := sluiceStack{Dir: e.glob, Guards: sluiceGuards{
			Workflow:      inheritable(e, reached, func(e entry) string { return e.Guards.Workflow }),
			ApplyRequires: t.strictest(e, reached),
			Lock:          inheritable(e, reached, func(e entry) string { return e.Guards.Lock }),
		}}
		keep := s.Guards != sluiceGuards{}
		if t.isWritten && (keep || discovers) {
			t.describeLaterStacks(&s, e, reached)
			keep = keep || s.Workspace+s.Version+s.Engine != ""
		}
		if keep {
			globs = append(globs, entry{sluiceStack: s, line: e.line})
		}
	}
	t.entries = append(globs, t.entries...)
}

// inheritable gives e's value, unless a project that has none would inherit it.
func inheritable(e entry, reached []entry, key func(entry) string) string {
	if slices.ContainsFunc(reached, func(other entry) bool { return key(other) == "" }) {
		return ""
	}
	return key(e)
}

// strictest gives the requirements of all the projects that a later directory may get.
func (t *translation) strictest(e entry, reached []entry) *[]string {
	required, inherits := []string{}, false
	for _, other := range reached {
		if other.Guards.ApplyRequires == nil {
			inherits = true
		} else if other.glob != "" && globsMayOverlap(e.glob, other.glob) {
			required = append(required, *other.Guards.ApplyRequires...)
		}
	}
	switch {
	case !inherits:
		slices.Sort(required)
		return new(slices.Compact(required))
	case len(required) == 0:
		return nil
	}
	// The glob hides the server's requirements, which may be any, from a project that has none.
	t.add(Dropped, e.line, "dir: %q reaches projects with and without apply_requirements, so those without need approved and mergeable; give each its own", e.glob)
	return &[]string{"approved", "mergeable"}
}

// describeLaterStacks is for a file that is not translated again when a directory is added.
func (t *translation) describeLaterStacks(s *sluiceStack, e entry, reached []entry) {
	s.Workspace = e.Workspace
	s.Version = inheritable(e, reached, func(e entry) string { return e.Version })
	s.Engine = inheritable(e, reached, func(e entry) string { return e.Engine })
	for i, other := range t.entries {
		if s.Workspace != "" && matchesDir(e.glob, other.Dir) {
			t.entries[i].Workspace = cmp.Or(other.Workspace, stack.DefaultWorkspace)
		}
	}
	lacks := "var files, variables, backend settings"
	if s.Version != e.Version || s.Engine != e.Engine {
		lacks += ", engine, version"
	}
	if e.project.Workflow.Value != "" && s.Guards.Workflow == "" {
		lacks += ", workflow"
	}
	t.add(Dropped, e.line, "dir: a directory added later under %q is one stack, in the workspace %s, without the project's %s, autoplan or order; "+
		"list it under stacks in the pull request that adds it", e.glob, e.workspace(), lacks)
}

// globsMayOverlap is false only where the text around the wildcards rules it out.
func globsMayOverlap(a, b string) bool {
	// "a/**" matches a, and "**/b" matches b.
	head := func(glob string) string {
		text := glob[:strings.IndexAny(glob, `*?[{\`)]
		if strings.HasPrefix(glob[len(text):], "**") {
			return strings.TrimSuffix(text, "/")
		}
		return text
	}
	tail := func(glob string) string {
		return strings.TrimPrefix(glob[strings.LastIndexAny(glob, `*?[]{}\`)+1:], "/")
	}
	return (strings.HasPrefix(head(a), head(b)) || strings.HasPrefix(head(b), head(a))) &&
		(strings.HasSuffix(tail(a), tail(b)) || strings.HasSuffix(tail(b), tail(a)))
}
