package command

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/server/internal/comment"
)

func TestSelector(t *testing.T) {
	def := stack.Definition{Name: "shop", Dir: "prod/eu/app", Workspace: "blue"}
	for _, tc := range []struct {
		typed          string
		matches, named bool
	}{
		{"", true, false},
		{"-p shop", true, true},
		{"-p prod/eu/app:blue", true, true},
		{"-p other -p shop", true, true},
		{"-p prod/*", true, false},
		{"-p *:blue", true, false},
		{`-p "sh?p"`, true, false},
		{"-p s*o*p*", true, false},
		{"-p Shop", false, false},
		{"-p sho", false, false},
		{"-p prod/eu/app", false, false},
		{"-p *x", false, false},
		{"-d prod/eu/app", true, true},
		{"-d prod/*", true, false},
		{"-d prod", false, false},
		{"-w blue", true, false},
		{"-p shop -w green", false, false},
		{"-p shop -d dev", false, false},
	} {
		cmd, err := Parse("sluice apply "+tc.typed, bot)
		if err != nil {
			t.Fatal(err)
		}
		s := cmd.Selector
		if s.Matches(def) != tc.matches || s.Named(def) != tc.named || s.Empty() != (tc.typed == "") || s.String() != tc.typed {
			t.Errorf("%q: matches %t, named %t, empty %t, spelled %q", tc.typed, s.Matches(def), s.Named(def), s.Empty(), s)
		}
	}
}

func TestQuoteOnlyWhenNeeded(t *testing.T) {
	for name, want := range map[string]string{
		"prod/app:blue": "prod/app:blue", ".": ".", "env/my app": `"env/my app"`, "-x": `"-x"`, "v1.": `"v1."`, "a*": `"a\\*"`,
	} {
		if got := Quote(name); got != want {
			t.Errorf("Quote(%q) = %s, want %s", name, got, want)
		}
	}
}

func TestPastedHintPicksItsStackAlone(t *testing.T) {
	awkward := rapid.SampledFrom([]rune("ab u0.-–*?_\\\"'`“’[]{}|=\n\u00a0\u200b"))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.StringOf(awkward)).
			Filter(func(s string) bool { return strings.TrimSpace(s) != "" }).Draw(t, "name")
		offered := comment.Name("sluice apply -p " + Quote(name))
		pastes := []string{offered.Plain[1 : len(offered.Plain)-1]}
		if !strings.HasPrefix(string(offered.Markdown), "<code>") {
			pastes = append(pastes, "- "+string(offered.Markdown)+"\n")
		}
		for _, paste := range pastes {
			cmd, err := Parse(paste, bot)
			if err != nil || !cmd.Selector.Named(stack.Definition{Name: name}) {
				t.Fatalf("Parse(%q) = %+v, %v", paste, cmd, err)
			}
			other := strings.NewReplacer("*", "x", "?", "x").Replace(name)
			if other != name && cmd.Selector.Matches(stack.Definition{Name: other, Workspace: stack.DefaultWorkspace}) {
				t.Fatalf("%q also picks %q", paste, other)
			}
		}
	})
}
