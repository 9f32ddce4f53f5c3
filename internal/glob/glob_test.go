package glob

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMatchText(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"ci/*", "ci/build/linux", true},
		{"ci?build", "ci/build", true},
		{"{ci,cd}/[a-c]*", "cd/build", true},
		{"ci/*", "ci", false},
		{"ci/**", "ci", false},
		{"ci/[", "ci/[", false},
		{Quote("a[0]/*"), "a[0]/*", true},
		{Quote("a[0]/*"), "a[0]/b", false},
	} {
		if got := MatchText(c.pattern, c.text); got != c.want {
			t.Errorf("MatchText(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}

func TestSmallerDialectsMatchAsRegularExpressionsDo(t *testing.T) {
	letters := rapid.SampledFrom([]rune(`***??\\//aaé[]{},!`))
	for special, token := range map[string]*regexp.Regexp{"*": regexp.MustCompile(`.`), `*?\`: regexp.MustCompile(`\\?.`)} {
		rapid.Check(t, func(t *rapid.T) {
			// The expression, and a text that it is likely to match, are built token by token.
			var expression, text string
			pattern := rapid.StringOfN(letters, 0, 8, -1).Draw(t, "pattern")
			for _, item := range token.FindAllString(pattern, -1) {
				if meaning, ok := map[string]string{"*": ".*", "?": ".", `\`: `[^\s\S]`}[item]; ok && strings.Contains(special, item) {
					expression += meaning
					text += rapid.StringOfN(letters, 0, 2, -1).Draw(t, "filler")
					continue
				}
				if len(item) > 1 {
					item = strings.TrimPrefix(item, `\`)
				}
				expression += regexp.QuoteMeta(item)
				text += rapid.SampledFrom([]string{item, item, item, item, "a"}).Draw(t, "letter")
			}
			want := regexp.MustCompile("^" + expression + "$").MatchString(text)
			if got := MatchText(QuoteExcept(pattern, special), text); got != want {
				t.Fatalf("with %s special, %q matches %q: %v", special, pattern, text, got)
			}
		})
	}
}
