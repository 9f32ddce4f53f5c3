package impact

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/discover"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/stack"
)

// checkout is a commit's submodules and missing files, with the stacks that can read them by their addresses.
type checkout struct {
	git.Contents
	submodules map[string][]stack.Code
	problems   map[string]string
	// anyProblem is about the first missing path that the config does not ignore.
	anyProblem string
}

func newCheckout(contents git.Contents, cfg *config.Config, layouts ...*discover.Layout) checkout {
	c := checkout{Contents: contents, submodules: map[string][]stack.Code{}, problems: map[string]string{}}
	readers := func(name string) (addresses []string) {
		for _, layout := range layouts {
			for _, user := range layout.Users(name) {
				addresses = append(addresses, user.Address())
			}
		}
		slices.Sort(addresses)
		return slices.Compact(addresses)
	}
	for _, link := range contents.Submodules {
		for _, address := range readers(link.Path) {
			c.submodules[address] = append(c.submodules[address], stack.Code{Name: "submodule " + link.Path, Digest: link.Commit})
		}
	}
	for _, codes := range c.submodules {
		slices.SortFunc(codes, func(a, b stack.Code) int { return cmp.Compare(a.Name, b.Name) })
	}
	for _, missing := range contents.Missing {
		// A fetched module that was committed by mistake has a submodule's entry. No run uses it.
		if strings.Contains("/"+missing.Path, "/.terraform/") || strings.Contains("/"+missing.Path, "/.terragrunt-cache/") {
			continue
		}
		for _, address := range readers(missing.Path) {
			c.problems[address] = cmp.Or(c.problems[address], missing.Problem)
		}
		if !cfg.Ignores(missing.Path) {
			c.anyProblem = cmp.Or(c.anyProblem, missing.Problem)
		}
	}
	return c
}

// problem returns why a stack cannot have all that it could read, or else "".
func (c checkout) problem(s *Stack, hooks stack.Hooks) string {
	if problem := c.problems[s.Address()]; problem != "" || c.anyProblem == "" {
		return problem
	}
	runsCommand := func(step stack.Step) bool { return step.Script.Command != "" }
	if len(hooks.Prepare) > 0 || s.Workflow != nil && slices.ContainsFunc(slices.Concat(s.Workflow.Plan, s.Workflow.Apply), runsCommand) {
		return c.anyProblem + ". A prepare hook or a workflow's command could read it; if none does, add it to ignore in " + config.Filename
	}
	return ""
}

// checkStacksAreKnown refuses a commit that lacks a submodule without which nobody can tell which stacks it has.
func (c *comparison) checkStacksAreKnown(result git.Contents) error {
	for _, link := range result.Submodules {
		problem := result.Problem(link.Path)
		if problem == "" {
			continue
		}
		var dirs []string
		for _, name := range c.resultTree.Paths() {
			if discover.IsCode(name) || path.Ext(name) == ".hcl" {
				dirs = append(dirs, path.Dir(name))
			}
		}
		if c.resultConfig.SeeksStacksIn(link.Path, slices.Compact(dirs)) {
			return &config.Error{File: c.resultConfig.Filename(), Message: "it names stacks or tenants in a submodule, and " + problem}
		}
	}
	return nil
}

// addCheckouts names each stack's submodules, and fails those that could read something that is missing.
func (c *comparison) addCheckouts(report *Report, base, result git.Contents) {
	if len(base.Submodules)+len(base.Missing)+len(result.Submodules)+len(result.Missing) == 0 {
		return
	}
	before, after := newCheckout(base, c.oldConfig, c.base), newCheckout(result, c.resultConfig, c.result, c.resultUnderOldConfig)
	reported := map[string]bool{}
	for i := range report.Stacks {
		s, in := &report.Stacks[i], after
		if s.Removed {
			in = before
		}
		s.Submodules = in.submodules[s.Address()]
		problem := in.problem(s, report.Policy.Hooks)
		if s.Removed {
			// It may seem removed only because its code, or the file that makes it a tenant, is missing.
			hidden := after.problem(s, report.Policy.Hooks)
			for _, name := range s.Because {
				hidden = cmp.Or(hidden, result.Problem(name))
			}
			s.Removed, problem = hidden == "", cmp.Or(hidden, problem)
		}
		s.Error, reported[problem] = cmp.Or(problem, s.Error), true
	}
	for _, missing := range result.Missing {
		changed := slices.ContainsFunc(c.edits, func(edit git.Edit) bool { return edit.Path == missing.Path })
		isSubmodule := slices.ContainsFunc(result.Submodules, func(link git.Link) bool { return link.Path == missing.Path })
		if changed && isSubmodule && !reported[missing.Problem] && !c.resultConfig.Ignores(missing.Path) {
			report.Warnings = append(report.Warnings, "No stack is known to read it, but "+missing.Problem+".")
		}
	}
}
