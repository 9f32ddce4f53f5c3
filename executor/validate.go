package executor

import (
	"io/fs"
	"net/url"
	"regexp"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/stack"
)

var commitHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

func (s Spec) validate() error {
	def := s.Stack
	switch {
	case s.Version > SpecVersion:
		return failure.New("the run has format %d, but this Sluice knows only up to %d; upgrade it", s.Version, SpecVersion)
	case s.Op != Plan && s.Op != Inspect && s.Op != RunHooks && !s.Op.ChangesState():
		return failure.New("%q is not an operation", s.Op)
	case s.Op == Apply && (!rundir.ValidID(s.PlanID) || s.PlanID == s.ID):
		return failure.New("the apply names no saved plan; plan again")
	case s.Op == Recover && (!rundir.ValidID(s.PlanID) || !rundir.ValidID(s.ApplyID) || s.ID == s.PlanID || s.ID == s.ApplyID):
		return failure.New("the recovery names no interrupted apply and its plan")
	case s.Op.EditsState() && !s.validEdit():
		return failure.New("an import takes one address and an ID, and a removal addresses; none can begin with a dash")
	case s.Op.ChangesState() && s.ReadOnly:
		return failure.New("a read-only run cannot %s", s.Op)
	case !s.Op.writesState() && !commitHash.MatchString(s.Source.Commit):
		return failure.New("%q is not a full commit hash", s.Source.Commit)
	case s.Source.Repo == "":
		return failure.New("the run names no repository")
	case s.Op == RunHooks:
		return s.validateHooks()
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
