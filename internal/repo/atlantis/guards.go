package atlantis

import (
	"cmp"
	"slices"
)

// guards translates the keys that a project and an entry of repos.yaml share,
// but for branch, policy_check and import_requirements, which depend on their place.
func (f *findings) guards(keys sharedKeys) sluiceGuards {
	guards := sluiceGuards{Workflow: keys.Workflow.Value, Lock: f.lock(keys.RepoLocks, keys.RepoLocking)}
	if len(f.requirements("plan_requirements", keys.PlanRequirements)) > 0 {
		f.add(Refused, keys.PlanRequirements.Line, "plan_requirements: Sluice plans a writer's pull request before it is approved or mergeable; "+
			"give plans read-only credentials, then remove the key")
	}
	if keys.ApplyRequirements.Value != nil {
		guards.ApplyRequires = new(f.requirements("apply_requirements", keys.ApplyRequirements))
	}
	if isOn(keys.CustomPolicyCheck) {
		f.add(Refused, keys.CustomPolicyCheck.Line, "custom_policy_check: Sluice checks policies only with conftest; run the tool in the plan stage, and remove the key")
	}
	f.deleteSourceBranch(keys.DeleteSourceBranch)
	return guards
}

// requirements leaves out undiverged: Sluice plans the merge with the base's
// tip, and refuses a plan whose inputs have changed since.
func (f *findings) requirements(key string, given list) []string {
	f.choices(key, given, "approved", "mergeable", "undiverged")
	return slices.DeleteFunc(append([]string{}, given.Value...), func(name string) bool { return name == "undiverged" })
}

func (f *findings) importIsStricter(forImport, forApply list) bool {
	return slices.ContainsFunc(f.requirements("import_requirements", forImport), func(name string) bool { return !slices.Contains(forApply.Value, name) })
}

func (f *findings) refuseImportRequirements(line int) {
	f.add(Refused, line, "import_requirements: an import has the requirements of an apply; add these to apply_requirements")
}

func (f *findings) lock(locks *repoLocks, locking toggle) string {
	if locks != nil {
		f.choice("repo_locks.mode", locks.Mode, "on_plan", "on_apply", "disabled")
	}
	switch {
	case locks != nil && locks.Mode.Value == "disabled":
		f.add(Dropped, locks.Mode.Line, "repo_locks.mode: disabled is read as on_apply, since an apply always takes the lock")
		return "on_apply"
	case locks != nil:
		return cmp.Or(locks.Mode.Value, "on_plan")
	case isOff(locking):
		f.add(Dropped, locking.Line, "repo_locking: false is read as a lock on apply, which Sluice always takes")
		return "on_apply"
	case isOn(locking):
		return "on_plan"
	}
	return ""
}

func (f *findings) deleteSourceBranch(key toggle) {
	if isOn(key) {
		f.add(Dropped, key.Line, "delete_source_branch_on_merge is not honoured; the forge has a setting for it")
	}
}

// comment returns the kind of comment that comes nearest to silence.
func (f *findings) comment(silenced list) string {
	f.choices("silence_pr_comments", silenced, "plan", "apply")
	if len(silenced.Value) == 0 {
		return ""
	}
	f.add(Dropped, silenced.Line, "silence_pr_comments: Sluice still comments, but keeps diffs and error details out of the repository's comments")
	return "summary"
}
