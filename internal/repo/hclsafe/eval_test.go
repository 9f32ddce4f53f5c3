package hclsafe

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

const unknown = "unknown"

func spell(t *testing.T, value cty.Value) string {
	t.Helper()
	if !value.IsWhollyKnown() {
		return unknown
	}
	text, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func testContext() *hcl.EvalContext {
	return &hcl.EvalContext{Functions: Functions(), Variables: map[string]cty.Value{"env": cty.StringVal("prod")}}
}

func TestEval(t *testing.T) {
	for source, want := range map[string]string{
		`"${env}/${1 + 2}"`:                            `"prod/3"`,
		`env == "prod" ? "a" : other.b`:                `"a"`,
		`other ? "a" : "b"`:                            unknown,
		`other && false`:                               `false`,
		`{a = other, b = 1}.b`:                         `1`,
		`{for i, v in ["a", "b"] : v => i if i > 0}`:   `{"b":1}`,
		`{for v in ["a", "a"] : v => 1...}`:            `{"a":[1,1]}`,
		`[{a = 1}, {a = 2}][*].a`:                      `[1,2]`,
		`"%{for v in [1, 2]}${v},%{endfor}"`:           `"1,2,"`,
		`try({a = 1}.b, "fallback")`:                   `"fallback"`,
		`try(other.b, "fallback")`:                     unknown,
		`try(no_such_function(), "fallback")`:          unknown,
		`[can(regex("^x", env)), can(env)]`:            `[false,true]`,
		`lookup({a = "x"}, env, "y")`:                  `"y"`,
		`coalesce(null, "", env)`:                      `"prod"`,
		`replace(basename("a/b-c"), "/-(.)/", "_$1")`:  `"b_c"`,
		`format("%s-%02d", env, length("abc"))`:        `"prod-03"`,
		`join("/", concat(["a"], split(",", "b,c")))`:  `"a/b/c"`,
		`merge([{a = 1}, {b = 2}]...)`:                 `{"a":1,"b":2}`,
		`toset(["b", "a", "b"])`:                       `["a","b"]`,
		`yamldecode("a: [b]").a`:                       `["b"]`,
		`jsondecode("{\"a\": [1, null, true]}").a[2]`:  `true`,
		`[one(["a"]), index(["a"], "a"), alltrue([])]`: `["a",0,true]`,
	} {
		if got := spell(t, Eval(ParseExpression([]byte(source)), testContext())); got != want {
			t.Errorf("%s = %s, want %s", source, got, want)
		}
	}
}

func TestCostlyExpressionsAreUnknown(t *testing.T) {
	doubling := func(pair string) string {
		return strings.Repeat("[for v in ", 60) + `["x"]` + strings.Repeat(" : "+pair+"]", 60)
	}
	for _, source := range []string{
		`"${1e99999999}x"`, `"1e99999999" + 1`, `[1]["1e99999999"]`, `{a = 1}[1e99999999]`, `tostring(jsondecode("1e99999999"))`,
		`format("%999999999s", "")`, `format("%d", "1e99999999")`,
		`[for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 1]]]`,
		`setproduct(range(100), range(100), range(100), range(100))`,
		`yamldecode("a: &a [1, 1]\nb: [*a, *a]")`,
		doubling(`"${v}${v}"`), doubling(`[v, v]`), doubling(`replace(v, "", v)`),
		"1" + strings.Repeat("+1", 100_000),
	} {
		if got := spell(t, Eval(ParseExpression([]byte(source)), testContext())); got != unknown {
			t.Errorf("%.60s = %.60s", source, got)
		}
	}
}

func TestStringsInJSONAreTemplates(t *testing.T) {
	body, fault := Parse([]byte(`{"a": {"${env}": ["${upper(env)}", 1]}}`), true)
	attributes, _ := body.JustAttributes()
	if got := spell(t, Eval(attributes["a"].Expr, testContext())); fault != nil || got != `{"prod":["PROD",1]}` {
		t.Errorf("got %s, %v", got, fault)
	}
}

func TestConformFillsInOptionalAttributes(t *testing.T) {
	value := Eval(ParseExpression([]byte(`[{on = "true"}]`)), nil)
	declared := ParseExpression([]byte(`list(object({on = bool, file = optional(string, "a.json")}))`))
	if got := spell(t, new(Budget).Conform(value, declared)); got != `[{"file":"a.json","on":true}]` {
		t.Errorf("got %s", got)
	}
}
