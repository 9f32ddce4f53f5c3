package terragrunt

import (
	"maps"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// These are the fields of a config and its blocks as another config sees them.
// All must be there, or try would take its fallback where Terragrunt does not.
var (
	configFields = []string{
		"catalog", "dependencies", "dependency", "download_dir", "engine", "errors", "exclude", "feature", "generate",
		"iam_assume_role_duration", "iam_assume_role_session_name", "iam_role", "iam_web_identity_token", "inputs", "locals",
		"prevent_destroy", "remote_state", "retry_max_attempts", "retry_sleep_interval_sec", "retryable_errors", "skip",
		"terraform", "terraform_binary", "terraform_version_constraint", "terragrunt_version_constraint",
	}
	terraformFields = []string{
		"after_hook", "before_hook", "copy_terraform_lock_file", "error_hook", "exclude_from_copy", "extra_arguments", "include_in_copy",
	}
	dependencyFields = []string{
		"enabled", "inputs", "mock_outputs", "mock_outputs_allowed_terraform_commands", "mock_outputs_merge_strategy_with_state",
		"mock_outputs_merge_with_state", "name", "outputs", "skip",
	}
)

func unknownFields(names []string) map[string]cty.Value {
	fields := make(map[string]cty.Value, len(names))
	for _, name := range names {
		fields[name] = cty.DynamicVal
	}
	return fields
}

// lookupConfig looks into a config as read_terragrunt_config and an exposed include give it.
func (s *scope) lookupConfig(steps hcl.Traversal) (cty.Value, hcl.Traversal) {
	switch name := hclsafe.FirstName(steps); name {
	case "":
		return s.wholeConfig(), steps
	case "locals":
		return s.lookupLocal(steps[1:])
	default:
		return s.configField(name), steps[1:]
	}
}

func (s *scope) wholeConfig() cty.Value {
	if !s.spend(len(configFields)) {
		return cty.DynamicVal
	}
	fields := map[string]cty.Value{}
	for _, name := range configFields {
		fields[name] = s.configField(name)
	}
	return cty.ObjectVal(fields)
}

func (s *scope) configField(name string) cty.Value {
	switch name {
	case "locals":
		return s.fields(s.doc.locals)
	case "inputs":
		return s.mergedInputs()
	case "remote_state":
		if state, layer := s.remoteState(); layer != nil && !s.mayBeOverridden(layer) {
			return state
		}
	case "generate":
		if s.mayBeOverridden(nil) {
			break
		}
		generated := map[string]cty.Value{}
		for label, g := range s.generators() {
			generated[label] = g.fields(g.attributes)
		}
		return cty.ObjectVal(generated)
	case "terraform":
		if source, ok := s.inherited("terraform", "source"); ok {
			fields := unknownFields(terraformFields)
			fields["source"] = source.Value(source.expr)
			return cty.ObjectVal(fields)
		}
	case "dependency":
		if len(s.includes) == 0 && s.spend(len(s.doc.root.blocks)) {
			return s.dependencyBlocks()
		}
	case "dependencies":
		if paths, ok := s.inherited("dependencies", "paths"); ok && len(s.includes) == 0 {
			return cty.ObjectVal(map[string]cty.Value{"paths": paths.Value(paths.expr)})
		}
	case "terraform_binary", "terraform_version_constraint":
		if setting, ok := s.inherited("", name); ok {
			return setting.Value(setting.expr)
		}
	}
	return cty.DynamicVal
}

func (s *scope) dependencyBlocks() cty.Value {
	labelled := map[string]cty.Value{}
	for _, b := range s.doc.root.all("dependency") {
		fields := unknownFields(dependencyFields)
		fields["config_path"] = s.Value(b.attributes["config_path"])
		labelled[b.label] = cty.ObjectVal(fields)
	}
	return cty.ObjectVal(labelled)
}

func (s *scope) mergedInputs() cty.Value {
	if s.mayBeOverridden(nil) {
		return cty.DynamicVal
	}
	deep := s.mergesDeeply()
	merged := map[string]cty.Value{}
	for _, layer := range s.layers() {
		inputs, known := fieldsOf(layer.Value(layer.doc.root.attributes["inputs"]))
		if !known || !s.spend(len(inputs)) {
			return cty.DynamicVal
		}
		for name, value := range inputs {
			if _, both := merged[name]; both && deep && !value.Type().IsPrimitiveType() {
				inputs[name] = cty.DynamicVal
			}
		}
		maps.Copy(merged, inputs)
	}
	return cty.ObjectVal(merged)
}
