package atlantis

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
)

// top translates the keys that are about the whole repository.
func (t *translation) top() sluiceTop {
	keys := t.keys
	top := sluiceTop{Automerge: keys.Automerge, Comment: t.comment(keys.SilencePRComments)}
	for _, p := range keys.Projects {
		top.Comment = cmp.Or(t.comment(p.Value.SilencePRComments), top.Comment)
	}
	discovery := *cmp.Or(t.autodiscover, &keys.Autodiscover.Value)
	if t.autodiscover == nil && keys.Autodiscover.Line == 0 {
		discovery.Mode.Value = t.discoveryMode
	}
	if discovery.IgnorePaths == nil {
		discovery.IgnorePaths = keys.Autodiscover.Value.IgnorePaths
	}
	t.choice("autodiscover.mode", discovery.Mode, "auto", "enabled", "disabled")
	if mode := discovery.Mode.Value; mode == "disabled" || mode != "enabled" && len(keys.Projects) > 0 {
		top.Discover = new(false)
	} else {
		top.Ignore = discovery.IgnorePaths
	}
	top.Branches = t.branches(top.Discover == nil)

	defaults := t.defaults
	defaults.Lock, defaults.Waves = t.lock(keys.RepoLocks, toggle{}), t.waves(top.Discover == nil)
	if isOff(keys.ParallelApply) {
		defaults.MaxParallel = 1
	}
	if !reflect.ValueOf(defaults).IsZero() {
		top.Defaults = &defaults
	}

	t.deleteSourceBranch(keys.DeleteSourceBranch)
	if isOff(keys.ParallelPlan) {
		t.add(Dropped, keys.ParallelPlan.Line, "parallel_plan: false is not honoured; each plan has a directory of its own, and they run side by side")
	}
	if isOff(keys.AbortOnOrderFail) && defaults.Waves != nil {
		t.add(Dropped, keys.AbortOnOrderFail.Line, "abort_on_execution_order_fail: false is not honoured; a failed apply always stops the later groups")
	}
	if len(keys.AllowedRegexpPrefixes.Value) > 0 {
		t.add(Refused, keys.AllowedRegexpPrefixes.Line, "allowed_regexp_prefixes: Sluice's -p takes any glob, and no regular expression; remove the key")
	}
	if keys.EmojiReaction.Value != "" {
		t.add(Note, keys.EmojiReaction.Line, "emoji_reaction has no effect, as in Atlantis")
	}
	if keys.Policies.Value != nil {
		t.add(Dropped, keys.Policies.Line, "policies have no effect in this file, as in Atlantis; they belong in the server's config")
	}
	return top
}

// branches honours the projects' branch if it is the same for every stack, as Sluice has one for a repository.
func (t *translation) branches(discovers bool) []string {
	var first text
	var globs []string
	for _, p := range t.keys.Projects {
		if p.Value.Branch.Value != "" && first.Value == "" {
			if globs = t.branchGlobs(p.Value.Branch); !isEverything(globs) {
				first = p.Value.Branch
			}
		}
	}
	if first.Value == "" {
		return nil
	}
	if discovers || slices.ContainsFunc(t.keys.Projects, func(p config.Located[project]) bool { return p.Value.Branch.Value != first.Value }) {
		t.add(Refused, first.Line, "branch: Sluice has one list of base branches for a whole repository; give every project the same branch, with autodiscover off")
		return nil
	}
	t.add(Loosens, first.Line, "%s", previewsOtherBranches)
	return globs
}

// waves translates execution_order_group.
func (t *translation) waves(discovers bool) (waves []string) {
	groups := map[int][]string{}
	for _, e := range t.entries {
		groups[e.project.Group] = append(groups[e.project.Group], quoteGlob(e.name()))
	}
	if _, hasZero := groups[0]; len(groups) == 0 || len(groups) == 1 && (hasZero || !discovers) {
		return nil
	}
	if discovers {
		t.add(Dropped, t.keys.Autodiscover.Line, "execution_order_group: discovered stacks apply after all groups; list them as projects to place them")
	}
	t.add(Note, 0, "execution_order_group orders applies only; all plans run at once")
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		if names := groups[group]; len(names) == 1 {
			waves = append(waves, names[0])
		} else {
			waves = append(waves, "{"+strings.Join(names, ",")+"}")
		}
	}
	return waves
}
