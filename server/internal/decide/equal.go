package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
)

// fingerprint is the same for two plans exactly when they count as equal.
func (d *decision) fingerprint(s *store.Stack, run store.Run) string {
	flags, plan := run.Spec.Flags, run.Result.Plan
	parts := []string{
		string(run.Spec.Stack.Engine), run.Result.EngineVersion, string(s.State),
		fmt.Sprintf("%q %q %q %q", flags.Words(), flags.Vars, d.jobsAfter(s, plan), plan.CreatesDoubted), plan.Digest, s.OwnChanges,
		fmt.Sprintf("%q", plan.Findings),
	}
	for _, code := range codeToRun(s, run) {
		parts = append(parts, code.Name, code.Digest)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

// codeToRun lists what a plan would run that its diff does not vouch for.
func codeToRun(s *store.Stack, run store.Run) []stack.Code {
	code := slices.Concat(run.Result.Plan.Code, s.Submodules)
	if run.Result.Plan.RunsCommands {
		// The base branch can change a command, or a script that it calls, and leave the diff as it is.
		code = append(code, stack.Code{Name: "files of " + s.Dir, Digest: s.Inputs})
	}
	return code
}

// noteCode remembers the code of a stack's new plan, and where that differs from the last one's.
func noteCode(s *store.Stack, run store.Run) {
	if s.CodeOf == s.Plan.Fingerprint {
		return
	}
	code := codeToRun(s, run)
	if s.CodeOf == lastShown(s) {
		// Otherwise nobody has seen what moved before.
		s.Moved = nil
	}
	for _, part := range code {
		if s.CodeOf != "" && !slices.Contains(s.Code, part) && !slices.Contains(s.Moved, part.Name) {
			s.Moved = append(s.Moved, part.Name)
		}
	}
	s.Code, s.CodeOf = code, s.Plan.Fingerprint
}

// movedSince names the code that has changed since a plan was shown.
func movedSince(s *store.Stack, fingerprint string) []string {
	if fingerprint == s.CodeOf {
		return nil
	}
	moved := slices.Clone(s.Moved)
	for _, shown := range slices.Backward(s.Shown) {
		if shown.Fingerprint == fingerprint {
			return moved
		}
		moved = append(moved, shown.Moved...)
	}
	return nil
}

// movedHint goes after the words for a plan.
func movedHint(moved []string) comment.Markdown {
	if len(moved) == 0 {
		return ""
	}
	return comment.Format(" (%s changed)", comment.CodeList(slices.Compact(slices.Sorted(slices.Values(moved))), 5))
}
