package process

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseVariables(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "[]",
		"A=1,B=x=y,C=\n":                "[{A 1} {B x=y} {C }]",
		"export A=a b\r\nB='x,\"y'\n\n": `[{A a b} {B x,"y}]`,
		`A="q\"\n,",B=2`:                "[{A q\"\n,} {B 2}]",
	} {
		if got, err := ParseVariables(text); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"A=1,hunter2", `A="hunter2`, "A='x'hunter2"} {
		if _, err := ParseVariables(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}
