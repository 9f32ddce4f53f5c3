package atlantis

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
)

// lifter turns a workflow's arguments into one stack's plain keys, from which
// Sluice knows the stack's inputs and its state before anything runs.
type lifter struct {
	stack sluiceStack
	files fileSet
	// scripted means that a step may write the files that a later one names.
	scripted bool
	// variables are those whose values are known.
	variables map[string]string
	// complete stays set while the keys say all that the workflow does.
	complete bool
	// reorders is set where a file is to win over a backend setting, which in Sluice none does.
	reorders bool
}

// lift returns a stack with its plain keys, and whether they can stand in for its workflow.
// A stack's var files come after those of a step, so env/<workspace>.tfvars is the last in any case.
func (t *translation) lift(s sluiceStack, source config.Located[sluiceWorkflow]) (sluiceStack, bool) {
	w, files := source.Value, t.files
	s.VarFiles, s.Vars, s.BackendConfigFiles, s.BackendConfig = nil, map[string]string{}, nil, map[string]string{}
	l := &lifter{
		stack: s, files: files, complete: true,
		scripted:  slices.ContainsFunc(w.steps(), func(step sluiceStep) bool { return step.Command != "" }),
		variables: map[string]string{"WORKSPACE": s.workspace(), "PROJECT_NAME": s.Name, "REPO_REL_DIR": s.Dir},
	}
	for _, step := range w.Plan {
		switch step.kind {
		case "env":
			delete(l.variables, step.Name)
		case "init", "plan":
			l.arguments(step)
		}
	}
	plans := w.Plan == nil || slices.ContainsFunc(w.Plan, func(step sluiceStep) bool { return step.kind == "plan" })
	if own := "env/" + s.workspace() + ".tfvars"; plans && files.has(path.Join(s.Dir, own)) {
		l.stack.VarFiles = append(slices.DeleteFunc(l.stack.VarFiles, func(name string) bool { return name == own }), own)
		l.leaveVariables()
	}
	if l.reorders {
		t.add(Dropped, source.Line, "workflows: in %q, a backend setting wins over a later file; make sure that none is in both", s.Guards.Workflow)
	}
	// The workflow comes from the default branch, and a pull request may add the file that its variables must yield to.
	if t.keepsWorkflows && slices.ContainsFunc(w.Plan, sluiceStep.setsVariable) {
		l.complete = false
	}
	isDefault := hasKinds(w.Plan, "init", "plan") && hasKinds(w.Apply, "apply") && hasKinds(w.Import, "init", "import") && hasKinds(w.StateRm, "init", "state_rm")
	otherArgs := slices.ContainsFunc(slices.Concat(w.Apply, w.Import, w.StateRm), func(step sluiceStep) bool { return len(step.ExtraArgs) > 0 })
	return l.stack, l.complete && isDefault && !otherArgs
}

// leaveVariables leaves those so far to the workflow, since a file follows, and none wins over a stack's own vars.
func (l *lifter) leaveVariables() {
	l.complete = l.complete && len(l.stack.Vars) == 0
	clear(l.stack.Vars)
}

func hasKinds(steps []sluiceStep, kinds ...string) bool {
	return steps == nil || slices.EqualFunc(steps, kinds, func(step sluiceStep, kind string) bool { return step.kind == kind })
}

func (l *lifter) arguments(step sluiceStep) {
	for args := step.ExtraArgs; len(args) > 0; args = args[1:] {
		flag, value, joined := strings.Cut(args[0], "=")
		flag = step.kind + " -" + strings.TrimLeft(flag, "-")
		if !slices.Contains([]string{"init -backend-config", "plan -var-file", "plan -var"}, flag) || !joined && len(args) == 1 {
			l.complete = false
			continue
		}
		if !joined {
			args = args[1:]
			value = args[0]
		}
		value, known := l.expand(value)
		switch isSetting := strings.Contains(value, "="); {
		case flag == "plan -var":
			l.setting(l.stack.Vars, value, known)
		case flag == "plan -var-file":
			l.leaveVariables()
			l.file(&l.stack.VarFiles, value, known)
		case isSetting:
			l.setting(l.stack.BackendConfig, value, known)
		default:
			l.reorders = l.reorders || len(l.stack.BackendConfig) > 0
			l.file(&l.stack.BackendConfigFiles, value, known)
		}
	}
}

// placeholder is text that Sluice's own keys would expand.
var placeholder = regexp.MustCompile(`\{\w+\}`)

func (l *lifter) expand(value string) (expanded string, known bool) {
	known = true
	expanded = os.Expand(value, func(name string) string {
		if value, ok := l.variables[name]; ok {
			return value
		}
		known = false
		return "$" + name
	})
	return expanded, known && !placeholder.MatchString(expanded)
}

var settingName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func (l *lifter) setting(into map[string]string, setting string, known bool) {
	if name, value, ok := strings.Cut(setting, "="); ok && known && settingName.MatchString(name) {
		into[name] = value
	} else {
		delete(into, name)
		l.complete = false
	}
}

// file starts the list anew after one that is left to the workflow, or the earlier ones would win over it.
func (l *lifter) file(into *[]string, name string, known bool) {
	fromRoot := path.Join(l.stack.Dir, name)
	if !known || name == "" || path.IsAbs(name) || name[0] == '~' || config.Escapes(fromRoot) || l.scripted && !l.files.has(fromRoot) {
		*into, l.complete = nil, false
		return
	}
	*into = append(*into, path.Clean(name))
}
