package hclsafe

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// plainResolver has the names of testContext and those of loops.
type plainResolver struct {
	Scope
	bound *Bindings
}

func (r plainResolver) Lookup(reference hcl.Traversal) (cty.Value, hcl.Traversal) {
	if value, steps, isBound := r.bound.Lookup(reference); isBound {
		return value, steps
	}
	return r.Scope.Lookup(reference)
}

func (r plainResolver) Follow(expr hclsyntax.Expression, steps hcl.Traversal) (origins []Origin) {
	if e, ok := expr.(*hclsyntax.ScopeTraversalExpr); ok {
		origins, _ = r.bound.Follow(hcl.TraversalJoin(e.Traversal, steps))
	}
	return origins
}

func (r plainResolver) Repeat(loop Loop, visit func(Resolver)) {
	for _, bound := range loop.Iterations(r, r.bound, r.Value(loop.Over)) {
		visit(plainResolver{r.Scope, bound})
	}
}

func (r plainResolver) Value(expr hclsyntax.Expression) cty.Value { return new(Budget).Eval(expr, r) }
func (plainResolver) Enter() bool                                 { return true }
func (plainResolver) Leave()                                      {}
func (plainResolver) Spend(int, int) bool                         { return true }

func TestStrings(t *testing.T) {
	search := Search{Unknown: "?", MaxChoices: 4, MaxBytes: 40, MaxStrings: 6, PassesOn: func(name string) bool { return name == "wrap" }}
	for source, want := range map[string]string{
		`["b", null, other, "b", 1]`:                              "b ? b 1",
		`"${env}/${other ? "a" : "b"}/${other}"`:                  "prod/a/? prod/b/?",
		`env == "prod" ? "a${other}" : "b"`:                       "a?",
		`format("%s-%d%%-%02d-%v", env, 7, 8, other)`:             "prod-7%-?-?",
		`format("%s-%[3]s-%s", "a", "b", "c", other)`:             "a-?-?",
		`join(other, ["a", chomp("b${other}")])`:                  "a?b?",
		`{a = {f = "x", g = "y"}, b = {f = "z"}}[other].f`:        "x z",
		`jsondecode("[[1, 2], [3, 4]]")[other][1]`:                "2 4",
		`{(env) = "a${other}", (other) = "b", c = "c"}.prod`:      "a? b",
		`lookup(merge({a = "x", b = "y"}, other), "a", "z")`:      "x ? z",
		`[{a = "x"}.b, yamldecode("a: x").b, "y"]`:                "? y",
		`element(["a", "b"], other)`:                              "a b",
		`zipmap(["a", "b"], ["x", other])`:                        "x ?",
		`[for v in concat(["a"], other) : "${v}.json"]`:           "?.json a.json",
		`{for v in other : v => {f = "x", g = "y"}...}["k"][0].f`: "x",
		`[wrap("a"), opaque("b"), "${wrap("c")}/d"]`:              "? a ? ?/d",
		`"${[1, 2, 3][other]}-${other ? "x" : "y"}"`:              "1-? 2-? 3-?",
		`"${[1, 2, 3][other]} and a text that is too long"`:       "?",
		`concat(["a", "b", "c", "d"], ["e", "f"], other)`:         "?",
		`concat(["a", "b", "c", "d"], ["a", "b"], other)`:         "? a b c d",
	} {
		found := search.Strings(plainResolver{Scope: In(testContext())}, ParseExpression([]byte(source)))
		if got := strings.Join(found, " "); got != want {
			t.Errorf("%s holds %s, want %s", source, got, want)
		}
	}
}
