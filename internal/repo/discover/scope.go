package discover

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/sluice/sluice/internal/repo/hclsafe"
	"github.com/sluice/sluice/internal/stack"
)

// checkoutRoot stands for the checkout's absolute path, which is not known yet.
const checkoutRoot = "/\x01checkout"

// instance is a module as one call makes it.
type instance struct {
	*survey
	dir    string
	module *module
	// caller is the scope of args. It is nil for a root module.
	caller *scope
	args   []definition
	// dormant is set where there may be no such instance: its files count, and
	// its remote states do not.
	dormant bool

	values map[valueKey]cty.Value
}

type valueKey struct{ kind, name string }

// scope is an instance, and the names that loops and templates add.
type scope struct {
	*instance
	outer *scope

	name  string
	value cty.Value
	// origin, in outer, holds whatever value holds. It is nil if nothing is known to.
	origin expression
	// isTemplate makes value an object of all the names that there are.
	isTemplate bool
}

func (s *scope) bind(name string, value cty.Value, origin expression) *scope {
	return &scope{instance: s.instance, outer: s, name: name, value: value, origin: origin}
}

// binderOf gives the scope that binds a name, or nil.
func (s *scope) binderOf(name string) *scope {
	for ; s.outer != nil; s = s.outer {
		if s.isTemplate || s.name == name {
			return s
		}
	}
	return nil
}

func (s *scope) eval(expr expression) cty.Value { return s.budget.Eval(expr, s) }

// Lookup evaluates locals and variables only once they are asked for.
func (s *scope) Lookup(reference hcl.Traversal) (cty.Value, hcl.Traversal) {
	root, steps := reference.RootName(), reference[1:]
	if binder := s.binderOf(root); binder != nil && binder.isTemplate {
		return binder.value, append(hcl.Traversal{hcl.TraverseAttr{Name: root}}, steps...)
	} else if binder != nil {
		return binder.value, steps
	}
	name := firstName(steps)
	switch {
	case name == "":
	case root == "local", root == "var":
		return s.named(valueKey{root, name}), steps[1:]
	case root == "path" && name == "module":
		return cty.StringVal(relative(s.home, s.dir)), steps[1:]
	case root == "path" && name == "root":
		return cty.StringVal("."), steps[1:]
	case root == "path" && name == "cwd":
		return cty.StringVal(path.Join(checkoutRoot, s.home)), steps[1:]
	case (root == "terraform" || root == "tofu") && name == "workspace":
		return cty.StringVal(s.definition.Workspace), steps[1:]
	}
	return cty.DynamicVal, nil
}

var pureFunctions = hclsafe.Functions()

// Function adds those that look at the commit to the pure ones.
func (s *scope) Function(name string) (function.Function, bool) {
	name = strings.TrimPrefix(name, "core::")
	if f, ok := pureFunctions[name]; ok {
		return f, true
	}
	return s.fileFunction(name)
}

func (in *instance) named(key valueKey) cty.Value {
	if value, ok := in.values[key]; ok {
		return value
	}
	if in.values == nil {
		in.values = map[valueKey]cty.Value{}
	}
	// This ends a cycle of locals.
	value := cty.DynamicVal
	in.values[key] = value
	if key.kind == "var" {
		value = in.variable(key.name)
	} else if local := in.module.locals[key.name]; local != nil {
		value = (&scope{instance: in}).eval(local())
	}
	in.values[key] = value
	return value
}

func (in *instance) variable(name string) cty.Value {
	declared, ok := in.module.variables[name]
	if !ok || in.coarse {
		return cty.DynamicVal
	}
	if in.caller == nil && !in.isFixed(name) {
		if in.unknown != nil && in.unknown(name) {
			return cty.DynamicVal
		}
		if in.assumed != nil {
			in.assumed[name] = true
		}
	}
	value, given := in.given(declared)
	if !given || declared.rejectsNull && value.IsNull() {
		// Terragrunt's inputs may set any variable.
		if declared.fallback == nil || in.caller == nil && in.definition.Terragrunt {
			return cty.DynamicVal
		}
		value = in.budget.Eval(declared.fallback(), hclsafe.In(nil))
	}
	if declared.kind == nil || value.Type() == cty.String && isString(declared.kind()) {
		return value
	}
	return in.budget.Conform(value, declared.kind())
}

// isFixed reports whether a root module's variable has a value that the environment cannot override.
func (s *survey) isFixed(name string) bool {
	inFile := slices.ContainsFunc(s.varFiles, func(file *facts) bool {
		_, ok := file.values[name]
		return ok
	})
	return inFile && !s.env.outranksVarFiles() || slices.ContainsFunc(s.definition.Vars, func(v stack.Setting) bool { return v.Name == name })
}

func isString(kind expression) bool { return hcl.ExprAsKeyword(kind) == "string" }

// given gives the value that a call, or the stack, sets for a variable.
func (in *instance) given(v variable) (cty.Value, bool) {
	if in.caller != nil {
		if arg := lastDefinition(in.args, v.name); arg != nil {
			return in.caller.eval(arg()), true
		}
		return cty.NilVal, false
	}
	for _, setting := range in.definition.Vars {
		if setting.Name != v.name {
			continue
		}
		// The engine reads a -var as an expression only if the type is not a simple one.
		if v.kind == nil || hcl.ExprAsKeyword(v.kind()) != "" && hcl.ExprAsKeyword(v.kind()) != "any" {
			return cty.StringVal(setting.Value), true
		}
		return in.budget.Eval(hclsafe.ParseExpression([]byte(setting.Value)), hclsafe.In(nil)), true
	}
	for i := len(in.varFiles) - 1; i >= 0; i-- {
		if value, ok := in.varFiles[i].values[v.name]; ok {
			return value, true
		}
	}
	if unit := in.tree.unitAt(in.definition.Dir); unit != nil && in.definition.Terragrunt {
		// Inputs travel as TF_VAR_*, which the engine decodes only for a variable with a type.
		if value, ok := unit.Values[v.name]; ok && (v.kind != nil || value.Type() == cty.String) {
			return value, true
		}
	}
	return cty.NilVal, false
}

// repeat calls visit for each turn of loops. A loop over what is unknown, or
// too long, has one turn in which its names are unknown.
func (s *scope) repeat(loops []loop, visit func(*scope)) {
	if len(loops) == 0 {
		visit(s)
		return
	}
	l := loops[0]
	for _, t := range s.turnsOf(l) {
		s.steps++
		s.enter(l, t).repeat(loops[1:], visit)
	}
}

type turn struct{ key, value cty.Value }

var unknownTurn = turn{cty.DynamicVal, cty.DynamicVal}

func (s *scope) enter(l loop, t turn) *scope {
	switch l.kind {
	case countLoop:
		return s.bind(l.name, cty.ObjectVal(map[string]cty.Value{"index": t.key}), nil)
	case eachLoop:
		origin := &hclsyntax.ObjectConsExpr{Items: []hclsyntax.ObjectConsItem{
			{KeyExpr: literal(cty.StringVal("key")), ValueExpr: literal(t.key)},
			{KeyExpr: literal(cty.StringVal("value")), ValueExpr: anyElementOf(l.over)},
		}}
		return s.bind(l.name, cty.ObjectVal(map[string]cty.Value{"key": t.key, "value": t.value}), origin)
	default:
		return s.bind(l.name, t.value, anyElementOf(l.over)).bind(l.key, t.key, nil)
	}
}

func anyElementOf(collection expression) expression {
	return &hclsyntax.IndexExpr{Collection: collection, Key: literal(cty.DynamicVal)}
}

func (s *scope) turnsOf(l loop) (turns []turn) {
	const maxTurns = 1_000
	if s.coarse || s.exhausted() {
		return []turn{unknownTurn}
	}
	over := s.eval(l.over)
	switch {
	case !over.IsKnown():
	case over.IsNull():
		return nil
	case l.kind == countLoop:
		text, _ := hclsafe.Text(over)
		if count, err := strconv.ParseInt(text, 10, 64); err == nil && count <= maxTurns {
			for i := range count {
				turns = append(turns, turn{key: cty.NumberIntVal(i)})
			}
			return turns
		}
	case over.CanIterateElements() && over.LengthInt() <= maxTurns:
		for key, value := range over.Elements() {
			turns = append(turns, turn{key, value})
		}
		return turns
	}
	return []turn{unknownTurn}
}

// relative gives the way from one directory to another, both from the root.
func relative(from, to string) string {
	up := ""
	for ; !within(from, to); from = path.Dir(from) {
		up += "../"
	}
	if from != "." {
		to = strings.TrimPrefix(to[len(from):], "/")
	}
	return cmp.Or(path.Join(up, to), ".")
}
