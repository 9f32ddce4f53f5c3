package terragrunt

import (
	"errors"
	"path"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

var pureFunctions = hclsafe.Functions()

// builtin is a function that depends on where it is called. Its first argument
// is text, or "" if it has none. It fails only where Terragrunt would, so that
// try and can come out the same.
type builtin func(s *scope, first string, args []cty.Value) (cty.Value, error)

var errArguments = errors.New("wrong arguments")

// Function returns no function for what only a run can tell, such as run_cmd,
// which makes the result unknown.
func (s *scope) Function(name string) (function.Function, bool) {
	run := builtinNamed(name)
	if run == nil {
		f, ok := pureFunctions[name]
		return f, ok
	}
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowUnknown: true, AllowDynamicType: true, AllowNull: true},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if len(args) == 0 {
				return run(s, "", nil)
			}
			if first, ok := hclsafe.Text(args[0]); ok {
				return run(s, first, args)
			}
			return cty.DynamicVal, nil
		},
	}), true
}

func builtinNamed(name string) builtin {
	switch name {
	case "get_terragrunt_dir":
		return place(func(s *scope) string { return absolute(s.dir) })
	case "get_original_terragrunt_dir":
		return place(func(s *scope) string { return absolute(s.unitDir) })
	case "get_repo_root":
		return place(func(*scope) string { return checkoutPath })
	case "get_path_from_repo_root":
		return place(func(s *scope) string { return s.dir })
	case "get_path_to_repo_root":
		return place(func(s *scope) string { return relative(s.dir, ".") })
	case "get_parent_terragrunt_dir":
		return parentPlace(func(_, parent string) string { return absolute(parent) })
	case "path_relative_to_include":
		return parentPlace(func(child, parent string) string { return relative(parent, child) })
	case "path_relative_from_include":
		return parentPlace(relative)
	case "find_in_parent_folders":
		return findInParentFolders
	case "read_terragrunt_config":
		return readTerragruntConfig
	case "read_tfvars_file":
		return readTfvarsFile
	case "get_env":
		return getEnv
	case "mark_as_read":
		return markAsRead
	case "abspath":
		return absPath
	case "file":
		return readFile
	case "fileexists":
		return fileExists
	case "templatefile":
		return templateFile
	case "jsondecode":
		return decoder(name, jsonData)
	case "yamldecode":
		return decoder(name, yamlData)
	}
	return nil
}

func place(pathOf func(*scope) string) builtin {
	return func(s *scope, _ string, _ []cty.Value) (cty.Value, error) { return cty.StringVal(pathOf(s)), nil }
}

func parentPlace(pathOf func(child, parent string) string) builtin {
	return func(s *scope, label string, _ []cty.Value) (cty.Value, error) {
		if parent, ok := s.file.parentDir(label); ok {
			return cty.StringVal(pathOf(s.dir, parent)), nil
		}
		return cty.DynamicVal, nil
	}
}

// parentDir is the directory of the include that a label names. In an included
// file, and in one that includes nothing, it is the file's own.
func (s *scope) parentDir(label string) (string, bool) {
	if len(s.includes) == 0 {
		return s.home, true
	}
	for _, inc := range s.includes {
		if inc.scope != nil && (inc.label == label || len(s.includes) == 1) {
			return inc.home, true
		}
	}
	return "", false
}

func findInParentFolders(s *scope, wanted string, args []cty.Value) (cty.Value, error) {
	if name, found := s.search(wanted); found {
		return cty.StringVal(absolute(name)), nil
	}
	if len(args) > 1 {
		return args[1], nil
	}
	return cty.NilVal, errMissing
}

func readTerragruntConfig(s *scope, given string, args []cty.Value) (cty.Value, error) {
	if len(args) == 0 {
		return cty.NilVal, errArguments
	}
	other, err := s.readConfig(given)
	if errors.Is(err, errMissing) && len(args) > 1 {
		return args[1], nil
	} else if err != nil {
		return failure(err)
	}
	return other.wholeConfig(), nil
}

// failure fails a call for a file that is known to be missing. Any other may exist in a run.
func failure(err error) (cty.Value, error) {
	if errors.Is(err, errMissing) {
		return cty.NilVal, err
	}
	return cty.DynamicVal, nil
}

func (s *scope) openFrom(dir, given string, as format) (*document, error) {
	name, ok := locate(dir, given)
	if !ok {
		return nil, errEscapes
	}
	if s.files.IsDir(name) {
		return nil, errMissing
	}
	return s.open(name, as)
}

func readTfvarsFile(s *scope, given string, _ []cty.Value) (cty.Value, error) {
	if strings.HasSuffix(given, ".json") {
		return s.contents(s.dir, given)
	}
	doc, err := s.openFrom(s.dir, given, nativeConfig)
	if err != nil {
		return failure(err)
	}
	if values := s.constants(doc); values.IsWhollyKnown() {
		return stdlib.JSONEncode(values)
	}
	return cty.DynamicVal, nil
}

func getEnv(s *scope, name string, args []cty.Value) (cty.Value, error) {
	s.unit.Variables = append(s.unit.Variables, name)
	if len(args) > 1 {
		// What takes the place of a path is another, whatever reads it.
		if fallback, _ := hclsafe.Text(args[1]); strings.Contains(fallback, "../") || strings.HasPrefix(fallback, checkoutPath) {
			s.unit.ReadsUnknown = s.unit.ReadsUnknown || path.Ext(fallback) != ""
		}
		if s.metDefault = true; s.assumed == allDefaults {
			return args[1], nil
		}
	}
	return cty.DynamicVal, nil
}

func markAsRead(_ *scope, given string, _ []cty.Value) (cty.Value, error) {
	return cty.StringVal(given), nil
}

func absPath(s *scope, given string, _ []cty.Value) (cty.Value, error) {
	if path.IsAbs(given) {
		return cty.StringVal(path.Clean(given)), nil
	}
	return cty.StringVal(path.Join(absolute(s.unitDir), given)), nil
}

func readFile(s *scope, given string, _ []cty.Value) (cty.Value, error) {
	return s.contents(s.home, given)
}

func (s *scope) contents(dir, given string) (cty.Value, error) {
	doc, err := s.openFrom(dir, given, plainText)
	if err != nil {
		return failure(err)
	}
	return doc.value, nil
}

func fileExists(s *scope, given string, _ []cty.Value) (cty.Value, error) {
	if name, ok := locate(s.home, given); ok {
		return cty.BoolVal(s.isFile(name)), nil
	}
	return cty.DynamicVal, nil
}

func templateFile(s *scope, given string, args []cty.Value) (cty.Value, error) {
	if len(args) != 2 {
		return cty.NilVal, errArguments
	}
	inner, err := s.template(given, args[1], nil)
	if err != nil {
		return failure(err)
	}
	return inner.Value(inner.doc.template), nil
}

func decoder(name string, as format) builtin {
	return func(s *scope, text string, _ []cty.Value) (cty.Value, error) {
		return s.cache.decoded(cty.StringVal(text), as, pureFunctions[name].Call)
	}
}
