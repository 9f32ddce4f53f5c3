package discover

import (
	"path"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/sluice/sluice/internal/repo/git"
)

// fileFunction gives a function whose value depends on the commit. The value is
// unknown for a file that is not there, since something may write it first.
func (s *survey) fileFunction(name string) (function.Function, bool) {
	switch name {
	case "abspath":
		return stringsFunction(1, func(args []cty.Value) cty.Value {
			if path.IsAbs(args[0].AsString()) {
				return cty.StringVal(path.Clean(args[0].AsString()))
			}
			return cty.StringVal(path.Join(checkoutRoot, s.home, args[0].AsString()))
		}), true
	case "file":
		return s.pathFunction(1, func(name string, _ []cty.Value) cty.Value {
			if file, err := s.tree.open(name); err == nil {
				return s.contentOf(file)
			}
			return cty.DynamicVal
		}), true
	case "fileexists":
		return s.pathFunction(1, func(name string, _ []cty.Value) cty.Value {
			if _, err := s.tree.open(name); err == nil {
				return cty.True
			}
			return cty.DynamicVal
		}), true
	case "fileset":
		return s.pathFunction(2, func(dir string, args []cty.Value) cty.Value { return s.fileset(dir, args[1].AsString()) }), true
	}
	return function.Function{}, false
}

func stringsFunction(arity int, impl func(args []cty.Value) cty.Value) function.Function {
	params := make([]function.Parameter, arity)
	for i := range params {
		params[i].Type = cty.String
	}
	return function.New(&function.Spec{
		Params: params, Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args), nil },
	})
}

// pathFunction gives impl its first argument as a path from the root.
func (s *survey) pathFunction(arity int, impl func(name string, args []cty.Value) cty.Value) function.Function {
	return stringsFunction(arity, func(args []cty.Value) cty.Value {
		if name, inside := fromRoot(s.home, args[0].AsString()); inside {
			return impl(name, args)
		}
		return cty.DynamicVal
	})
}

func (s *survey) fileset(dir, pattern string) cty.Value {
	const maxNames = 1_000
	selected := globSelection(dir, pattern)
	actual, _, err := s.tree.resolve(selected.root)
	if err != nil || !s.search(selected) {
		return cty.DynamicVal
	}
	var names []cty.Value
	for _, file := range s.tree.selected(selected) {
		if len(names) == maxNames || file.Mode == git.Submodule || s.tree.hidesFiles(file) {
			return cty.DynamicVal
		}
		name := selected.root
		if file.Path != actual {
			name = path.Join(name, strings.TrimPrefix(file.Path, actual+"/"))
		}
		names = append(names, cty.StringVal(relative(dir, name)))
	}
	if len(names) == 0 {
		return cty.SetValEmpty(cty.String)
	}
	return cty.SetVal(names)
}
