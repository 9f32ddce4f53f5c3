package decide

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// barriers lists why a stack cannot be applied, whoever approves it.
func (w words) barriers(s *store.Stack) []comment.Markdown {
	p := w.pull
	var found []comment.Markdown
	switch {
	case p.GuardsError != "":
		found = append(found, "the config on the default branch cannot be read, so its guards are unknown. Fix it first")
	case !mayLock(p):
		found = append(found, comment.Format("only pull requests into %s are applied, so this is a preview",
			comment.CodeList(p.Policy.Branches, 5)))
	}
	if hasPlan(s) && len(s.Plan.Mocked) > 0 && len(s.WaitsFor) == 0 && !s.PlanDue {
		found = append(found, comment.Format("its plan was made from mock outputs of %s, which has to be applied first",
			comment.CodeList(s.Plan.Mocked, 3)))
	}
	if hasPlan(s) && len(s.UnappliedUpstream) > 0 && len(s.WaitsFor) == 0 && !goingAway(s) {
		found = append(found, comment.Format("%s has never been applied, so generated files may hold placeholders for its outputs. "+
			"Comment %s to add it to this pull request", comment.CodeList(s.UnappliedUpstream, 3), planHint(s.UnappliedUpstream)))
	}
	found = append(found, w.policyBarriers(s)...)
	if s.LocalState && !s.Rules.LocalState {
		found = append(found, "it has no remote backend, so its real state may be on somebody's laptop. "+
			"Add a backend, or set `local_state: true` in `sluice.yaml` on the default branch")
	}
	if !s.OnBase && !s.Removed && s.Resources == 0 {
		if at := slices.IndexFunc(p.Stacks, strandsKeptState); at >= 0 {
			found = append(found, comment.Format("if it is %s under a new name, it would start from an empty state: %s",
				comment.Code(p.Stacks[at].Name), keptStateRemedy))
		}
	}
	return found
}

const keptStateRemedy comment.Markdown = "Sluice keeps that state by directory and workspace. Undo the move, " +
	"destroy the old stack, or have the operator move its file under `states` and comment `plan`"

func strandsKeptState(s *store.Stack) bool {
	return s.Removed && s.LocalState && s.Rules.LocalState && s.Resources > 0 && !settled(s)
}

// unmet lists what keeps a wish from being applied, by the requirements as
// they were last read. The lock is not among them.
func (w words) unmet(s *store.Stack, intent *store.Intent) []comment.Markdown {
	p := w.pull
	if barriers := w.barriers(s); len(barriers) > 0 {
		return barriers
	}
	if w.approvesByApplying(s, intent) {
		return nil
	}
	needsApproval := s.Rules.RequireApproved || len(s.Rules.Approvers) > 0
	needsMergeable := s.Rules.RequireMergeable && p.State == vcs.Open
	if p.Review.Error != "" && (needsApproval || needsMergeable) {
		return []comment.Markdown{comment.Format("the requirements cannot be read from the forge: %s", sentence(p.Review.Error))}
	}
	var unmet []comment.Markdown
	if needsApproval {
		unmet = w.missingApprovals(s, intent)
	}
	if needsMergeable && !p.Review.Mergeable {
		need := comment.Markdown("the pull request has to be mergeable")
		if p.Review.Obstacle != "" {
			need = comment.Format("%s (%s)", need, sentence(p.Review.Obstacle))
		}
		unmet = append(unmet, need)
	}
	return unmet
}

// approvesByApplying reports whether an apply comment stands for an approval, which a merged pull request can no longer get.
func (w words) approvesByApplying(s *store.Stack, intent *store.Intent) bool {
	by := intent.By
	isBy := func(author string) bool { return strings.EqualFold(by.User, author) }
	return w.pull.State == vcs.Merged && by != nil && !isBy(w.pull.Author) && !slices.ContainsFunc(s.Coauthors, isBy) && onlyWhatWasMerged(s) &&
		len(missingApprovers(s, []store.Person{*by}, "%s")) == 0
}

// onlyWhatWasMerged reports whether a plan does no more than the merged code asks for.
func onlyWhatWasMerged(s *store.Stack) bool {
	flags := s.Flags
	if hasPlan(s) {
		flags = s.Plan.Flags
	}
	flags.Destroy = flags.Destroy && !s.Removed
	return (!s.Added || len(s.Because) > 0) && flags.Ordinary()
}

func (w words) missingApprovals(s *store.Stack, intent *store.Intent) []comment.Markdown {
	p := w.pull
	var covering []store.Person
	var outdated, objecting, moved []string
	for _, verdict := range p.Review.Verdicts {
		switch {
		case !verdict.Approved:
			objecting = append(objecting, verdict.User)
		case p.State == vcs.Merged && !p.MergedAt.IsZero() && verdict.Given.Forge.Unix() > p.MergedAt.Unix():
		case w.covers(verdict, s, intent):
			covering = append(covering, verdict.Person)
		default:
			outdated, moved = append(outdated, verdict.User), append(moved, movedSince(s, s.ShownAt(verdict.Given))...)
		}
	}
	unmet := missingApprovers(s, covering, "it needs an approval from %s")
	if len(unmet) == 0 && len(covering) == 0 {
		unmet = append(unmet, "it needs an approval from a writer who is not the author")
	}
	switch {
	case len(unmet) == 0:
	case p.State == vcs.Open && len(outdated) > 0:
		unmet = append(unmet, comment.Format("the approval of %s is older than this plan%s, "+
			"and counts again once they approve anew or comment `apply` themselves", comment.CodeList(outdated, 5), movedHint(moved)))
	case p.State == vcs.Merged && intent.By != nil && onlyWhatWasMerged(s):
		from := missingApprovers(s, nil, "%s")
		if len(from) == 0 {
			from = append(from, "a writer")
		}
		need := comment.Format("no approval covers this plan%s, so the `apply` has to come from %s, and not from the author",
			movedHint(moved), comment.Join(from, " who is also "))
		if len(s.Coauthors) > 0 {
			need = comment.Format("%s, nor from %s, whose merged changes it holds too. If that leaves nobody, comment `unlock`, "+
				"then %s in a new pull request, which can be approved", need, comment.CodeList(s.Coauthors, 5), hint("plan", s))
		}
		return []comment.Markdown{need}
	case p.State == vcs.Merged && intent.By != nil:
		unmet = append(unmet, "this plan goes beyond what was merged, so the `apply` has to come from someone who approved")
	}
	if len(objecting) > 0 {
		unmet = append(unmet, comment.Format("the changes that %s requested have to be resolved", comment.CodeList(objecting, 5)))
	}
	return unmet
}

// covers reports whether an approval is for the plan that is to be applied. The clock tells which plan the
// comment showed, and the review's commit whether the reviewer's page was as new.
func (w words) covers(verdict store.Verdict, s *store.Stack, intent *store.Intent) bool {
	p := w.pull
	switch {
	case intent.By != nil && strings.EqualFold(intent.By.User, verdict.User):
		return true
	case intent.Fingerprint == wholeHead:
		return (verdict.Commit == "" || verdict.Commit == p.Head) && !verdict.Given.Forge.IsZero() &&
			verdict.Given.Follows(store.Moment{Forge: p.HeadSeen, Local: p.HeadSeen})
	case s.ShownAt(verdict.Given) != intent.Fingerprint:
		return false
	}
	return verdict.Commit == "" || slices.ContainsFunc(s.Shown, func(shown store.Showing) bool {
		return shown.Fingerprint == intent.Fingerprint && slices.Contains(shown.Heads, verdict.Commit)
	})
}

// noteHead records that the plan in the comment is that of the present head.
func (d *decision) noteHead(s *store.Stack) {
	const remembered = 20
	p := d.pull
	if s.PlanDue || s.Head != p.Head || currentFingerprint(s) == "" || currentFingerprint(s) != lastShown(s) {
		return
	}
	shown := &s.Shown[len(s.Shown)-1]
	if slices.Contains(shown.Heads, p.Head) {
		return
	}
	unreviewed := slices.IndexFunc(shown.Heads, func(head string) bool {
		return !slices.ContainsFunc(p.Review.Verdicts, func(verdict store.Verdict) bool { return verdict.Commit == head })
	})
	if len(shown.Heads) >= remembered && unreviewed >= 0 {
		shown.Heads = slices.Delete(shown.Heads, unreviewed, unreviewed+1)
	}
	shown.Heads = append(shown.Heads, p.Head)
}

func missingApprovers(s *store.Stack, people []store.Person, format string) []comment.Markdown {
	var unmet []comment.Markdown
	for _, list := range s.Rules.Approvers {
		if slices.ContainsFunc(people, func(person store.Person) bool { return listed(person, list) }) {
			continue
		}
		unmet = append(unmet, comment.Format(format, comment.Join(codes(list), " or ")))
	}
	return unmet
}

func codes(names []string) []comment.Markdown {
	spelled := make([]comment.Markdown, len(names))
	for i, name := range names {
		spelled[i] = comment.Code(name)
	}
	return spelled
}

func listed(person store.Person, list []string) bool {
	return slices.ContainsFunc(list, func(name string) bool {
		return plainName(name) == plainName(person.User) || slices.Contains(person.Teams, plainName(name))
	})
}
