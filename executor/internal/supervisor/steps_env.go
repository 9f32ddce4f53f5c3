package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// minPrintedSecret is the length from which whatever a command prints for a
// variable is masked. Shorter values are mostly names, regions and versions.
const minPrintedSecret = 20

// stepVariables are what a step gets beyond any script's.
func (r *run) stepVariables() []stack.Setting {
	vars := append(slices.Clone(r.stage.vars), stack.Setting{Name: "PATH", Value: r.stepsBin() + string(os.PathListSeparator) + os.Getenv("PATH")})
	if r.relay != nil {
		vars = append(vars, stack.Setting{Name: stepRelayVariable, Value: r.relay.Reattach()})
	}
	if os.Getenv(providers.CacheVariable) == "" && providers.ConfiguresCache() {
		vars = append(vars, stack.Setting{Name: providers.CacheVariable, Value: r.stepsPluginCache()})
	}
	// Terragrunt would take any tofu that it finds.
	if os.Getenv("TG_TF_PATH") == "" && os.Getenv("TERRAGRUNT_TFPATH") == "" {
		vars = append(vars, stack.Setting{Name: "TG_TF_PATH", Value: filepath.Join(r.stepsBin(), string(r.stage.cli.Binary().Engine))})
	}
	return vars
}

// givenVariable looks a name up among those that Sluice gives to steps.
func (r *run) givenVariable(name string) (string, bool) {
	for _, v := range slices.Concat(r.stage.vars, []stack.Setting{{Name: "DIR", Value: r.stage.dir}}, r.Spec.StepVars) {
		if v.Name == name {
			return v.Value, true
		}
	}
	return "", false
}

func (r *run) expandVariables(text string) string {
	return os.Expand(text, func(name string) string {
		if value, given := r.givenVariable(name); given {
			return value
		}
		return os.Getenv(name)
	})
}

// setVariables carries out an env or a multienv step.
func (r *run) setVariables(ctx context.Context, step stack.Step) error {
	var set []stack.Setting
	if step.Kind == stack.StepEnv && step.Script.Command == "" {
		set = []stack.Setting{{Name: step.Name, Value: step.Value}}
		r.conceal(step.Name, environment.SecretsOf(step.Name, step.Value)...)
	} else if _, err := r.runStep(ctx, step, func(stdout string) (err error) {
		if step.Kind == stack.StepEnv {
			set = []stack.Setting{{Name: step.Name, Value: strings.TrimRight(stdout, "\r\n")}}
		} else if set, err = process.ParseVariables(stdout); err != nil {
			return err
		}
		r.concealPrinted(set)
		return nil
	}); err != nil {
		return err
	}
	var names []string
	for _, v := range set {
		// Nothing of Sluice's goes by this one.
		if v.Name == "PROJECT_NAME" {
			r.stage.vars = slices.DeleteFunc(r.stage.vars, func(given stack.Setting) bool { return given.Name == v.Name })
		}
		if why := r.whyReserved(v); why != "" {
			return r.refuseStep("cannot set %s; %s", v.Name, why)
		}
		if err := os.Setenv(v.Name, v.Value); err != nil {
			return failure.Wrap(err, "%s cannot set %s", r.stage.step, v.Name)
		}
		names, r.stage.staleRelay = append(names, v.Name), true
	}
	if !step.Hide && len(names) > 0 {
		r.log.Printf("set %s", strings.Join(names, ", "))
	}
	return nil
}

func (r *run) concealPrinted(set []stack.Setting) {
	for _, v := range set {
		r.conceal(v.Name, environment.SecretsOf(v.Name, v.Value)...)
		public := slices.ContainsFunc(slices.Concat(r.stage.vars, r.Spec.StepVars), func(given stack.Setting) bool { return given.Value == v.Value })
		if len(v.Value) >= minPrintedSecret && !public {
			r.conceal(v.Name, v.Value)
		}
	}
}

func (r *run) whyReserved(v stack.Setting) string {
	switch given, isGiven := r.givenVariable(v.Name); {
	case !environment.ValidName(v.Name):
		return "that is not a variable's name"
	case isGiven && given != v.Value, strings.HasPrefix(v.Name, "SUPERVISED_"), v.Name == reattachVariable:
		return "Sluice sets it, so choose another name"
	case !r.stage.builtIn:
	case v.Name == "TF_DATA_DIR":
		return "the built-in steps rely on its default"
	case v.Name == "TF_WORKSPACE" && v.Value != r.Spec.Stack.Workspace:
		return "the built-in steps use the stack's own workspace"
	case strings.HasPrefix(v.Name, "TF_CLI_ARGS"):
		return "give the built-in steps extra_args instead"
	}
	return ""
}

// commentArgs spells a plan's flags such that a shell's eval takes each for one plain word.
func commentArgs(spec runspec.Spec) string {
	if spec.Op != runspec.Plan {
		return ""
	}
	flags := spec.Flags
	plain := stack.Flags{Destroy: flags.Destroy, RefreshOnly: flags.RefreshOnly, NoRefresh: flags.NoRefresh, Targets: flags.Targets, Replace: flags.Replace, VarFiles: flags.VarFiles}
	words := plain.Words()
	for _, v := range flags.Vars {
		words = append(words, "-var="+v.Name+"="+v.Value)
	}
	if flags.Parallelism > 0 {
		words = append(words, "-parallelism="+strconv.Itoa(flags.Parallelism))
	}
	for i, word := range words {
		words[i] = `\` + strings.Join(strings.Split(word, ""), `\`)
	}
	return strings.Join(words, ",")
}
