package impact

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/repo/config"
)

func (c *comparison) report(trusted *authority) *Report {
	claimed := c.claims()
	subjects := c.subjects(claimed)
	for _, s := range subjects {
		c.chooseSteps(trusted, s)
	}
	report := &Report{
		Unclaimed: c.unclaimed(subjects),
		Policy:    trusted.policy(),
		Owners:    trusted.owners(),
		Warnings:  slices.Concat(c.warnings, c.result.Resolution.Warnings, c.postponedSteps(trusted, subjects), c.postponedGuards(subjects)),
	}
	report.Unexplained = c.result.Unexplained(c.base, c.editedPaths(), report.Unclaimed)
	report.Policy.Translated = c.resultConfig.Filename() != config.Filename
	report.Policy.Hooks = trusted.pins.Hooks(c.trusted.config)
	if trusted.pins.StepsFrom() == config.FromPullRequest {
		report.Policy.Hooks = trusted.pins.Hooks(c.resultConfig)
	}
	report.Policy.Checked = slices.ContainsFunc(report.Owners, func(o Owner) bool { return isChecked(o.Guards) })
	if c.trusted.mistake != nil {
		report.GuardsError = c.trusted.mistake.Error()
	}

	hashes := c.hasher(claimed, report.Unclaimed)
	inherited := trusted.inheritance(subjects)
	onBase := map[string]bool{}
	for _, s := range c.base.Stacks {
		onBase[s.Address()] = true
	}
	names := takenNames{}
	for _, s := range subjects {
		entry := Stack{
			Definition:  s.Definition,
			Because:     s.because,
			Removed:     s.removed,
			OnBase:      onBase[s.Address()],
			Repointed:   s.isRepointed(),
			Excluded:    s.Excluded,
			Error:       cmp.Or(s.Error, s.steps.fault),
			Warnings:    s.warnings(c.newConfig.Filename()),
			Autoplan:    s.Autoplan,
			Inputs:      hashes.inputs(s),
			OwnChanges:  hashes.ownChanges(s),
			Declared:    s.State,
			Backend:     s.Backend,
			Guards:      inPoolOf(c.home(trusted, s), trusted.guards(s, inherited)),
			TrustedName: trusted.trustedName(s.Stack),
		}
		entry.Workflow, entry.UnknownWorkflow = s.steps.workflow, s.Error == "" && s.steps.unheardOf
		entry.Warnings = append(entry.Warnings, trusted.poolWarnings(s, entry.Guards.Pool)...)
		// A unit's workflow runs Terragrunt itself.
		entry.Terragrunt = s.Terragrunt && entry.Workflow == nil
		report.Policy.Checked = report.Policy.Checked || isChecked(entry.Guards)
		entry.Name = names.take(s.Name, s.Address())
		report.Stacks = append(report.Stacks, entry)
	}
	unseen := link(report.Stacks, subjects, c.base.Stacks)
	if len(c.edits) > 0 {
		report.Warnings = append(report.Warnings, unseen...)
	}
	slices.SortFunc(report.Stacks, func(a, b Stack) int { return cmp.Compare(a.Name, b.Name) })
	return report
}

func (c *comparison) unclaimed(subjects []*subject) []string {
	selects := map[string]bool{}
	for _, s := range subjects {
		for _, path := range s.because {
			selects[path] = true
		}
	}
	var paths []string
	for _, edit := range c.edits {
		if !selects[edit.Path] {
			paths = append(paths, edit.Path)
		}
	}
	return paths
}

func (c *comparison) editedPaths() []string {
	paths := make([]string, len(c.edits))
	for i, edit := range c.edits {
		paths[i] = edit.Path
	}
	return paths
}

func (s *subject) isRepointed() bool {
	return s.inBase == nil || s.inBase.State != s.State || s.inBase.Locators != s.Locators
}

func (s *subject) warnings(configFile string) []string {
	warnings := slices.Clone(s.Warnings)
	if s.dropped {
		warnings = append(warnings, "The new "+configFile+" leaves this stack out. Its code is still there, so it keeps the base's definition until the merge.")
	}
	if old := s.inBase; old != nil && old.State != s.State && old.Error == "" && s.Error == "" {
		warnings = append(warnings, "This change points the stack at another state. Sluice does not migrate the old one.")
	}
	return warnings
}

// takenNames keeps names unique where a change gives the name of a removed or
// dropped stack to another. The stacks that remain choose first.
type takenNames map[string]bool

func (taken takenNames) take(name, address string) string {
	if taken[name] {
		name = address
	}
	for taken[name] {
		name += "@base"
	}
	taken[name] = true
	return name
}
