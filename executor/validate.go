package executor

import (
	"io/fs"
	"net/url"
	"regexp"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

var commitHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

func validateSpec(s runspec.Spec) error {
	def := s.Stack
	switch {
	case s.Version > runspec.Version:
		return failure.New("the run has format %d, but this Sluice knows only up to %d; upgrade it", s.Version, runspec.Version)
	case s.Op != runspec.Plan && s.Op != runspec.Inspect && s.Op != runspec.RunHooks && !s.Op.ChangesState():
		return failure.New("%q is not an operation", s.Op)
	case s.Op == runspec.Apply && (!rundir.ValidID(s.PlanID) || s.PlanID == s.ID):
		return failure.New("the apply names no saved plan; plan again")
	case s.Op == runspec.Recover && (!rundir.ValidID(s.PlanID) || !rundir.ValidID(s.ApplyID) || s.ID == s.PlanID || s.ID == s.ApplyID):
		return failure.New("the recovery names no interrupted apply and its plan")
	case s.Op.EditsState() && !validEdit(s):
		return failure.New("an import takes one address and an ID, and a removal addresses; none can begin with a dash")
	case s.Op.ChangesState() && s.ReadOnly:
		return failure.New("a read-only run cannot %s", s.Op)
	case !s.Op.UsesPlan() && !commitHash.MatchString(s.Source.Commit):
		return failure.New("%q is not a full commit hash", s.Source.Commit)
	case s.Source.Repo == "":
		return failure.New("the run names no repository")
	case s.Op == runspec.RunHooks:
		return validateHooks(s)
	case !fs.ValidPath(def.Dir):
		return failure.New("the directory %q is not a plain path inside the repository", def.Dir)
	case def.Engine != stack.Terraform && def.Engine != stack.Tofu:
		return failure.New("%q is not an engine; use terraform or tofu", def.Engine)
	case !validWorkspace(def.Workspace):
		return failure.New("%q cannot be a workspace's name; use letters, digits, dashes and underscores", def.Workspace)
	}
	return nil
}

// validWorkspace is Terraform's rule, less what reads as an option or a path.
func validWorkspace(name string) bool {
	return name == url.PathEscape(name) && strings.Trim(name, ".") != "" && !strings.HasPrefix(name, "-")
}
