package supervisor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// stepArguments expands and reads the extra arguments of the built-in step in progress.
func (r *run) stepArguments(step stack.Step, source checkout.Stack) (engine.Extra, error) {
	args := make([]string, len(step.ExtraArgs))
	for i, arg := range step.ExtraArgs {
		args[i] = r.expandVariables(arg)
	}
	extra, err := engine.ParseExtra(step.Kind, args)
	if err != nil {
		return extra, r.refuseStep("cannot take %v", err)
	}
	r.concealSettings(slices.Concat(extra.Backend.Settings, extra.Flags.Vars))
	if err := cmp.Or(r.placeFiles(source, "var file", extra.Flags.VarFiles), r.placeFiles(source, "backend config file", extra.Backend.Files)); err != nil {
		return extra, err
	}
	// Variables reach the engine after all files, but among arguments the last one wins.
	var standing []stack.Setting
	for i, v := range extra.Flags.Vars {
		if !variables.SetIn(source.Dir(), extra.Flags.VarFiles[extra.FilesBefore[i]:], v.Name) {
			standing = append(standing, v)
		}
	}
	extra.Flags.Vars = standing
	return extra, nil
}

// placeFiles makes the paths relative. A workflow may name a file of the server
// outright, but one in the repository, which a pull request can change, must not lead there.
func (r *run) placeFiles(source checkout.Stack, kind string, paths []string) error {
	for i, path := range paths {
		if filepath.IsAbs(path) {
			paths[i], _ = filepath.Rel(source.Dir(), path) // Both are absolute.
			if !strings.HasPrefix(path, r.planDir.Checkout()+"/") {
				continue
			}
		}
		if err := source.CheckFiles(kind, paths[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// with returns the spec as if its stack had asked for extra too. Its own variables
// and its flags win; of a backend's settings, the step's do.
func withExtra(s runspec.Spec, extra engine.Extra) runspec.Spec {
	def, flags, more := &s.Stack, &s.Flags, extra.Flags
	def.Vars, def.VarFiles = slices.Concat(more.Vars, def.Vars), slices.Concat(more.VarFiles, def.VarFiles)
	def.BackendConfig = slices.Concat(def.BackendConfig, extra.Backend.Settings)
	def.BackendConfigFiles = slices.Concat(def.BackendConfigFiles, extra.Backend.Files)
	flags.Targets, flags.Replace = slices.Concat(more.Targets, flags.Targets), slices.Concat(more.Replace, flags.Replace)
	flags.Destroy, flags.RefreshOnly, flags.NoRefresh = flags.Destroy || more.Destroy, flags.RefreshOnly || more.RefreshOnly, flags.NoRefresh || more.NoRefresh
	flags.Parallelism = cmp.Or(flags.Parallelism, more.Parallelism)
	return s
}
