package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
)

func TestSizeCountsBeforeAndAfterAliases(t *testing.T) {
	padded := func(size int) string { return "#" + strings.Repeat("x", size-1) }
	long, uses := strings.Repeat("x", 20<<10), "\ndefaults: {vars: {v: ["+strings.Repeat("*a, ", 1000)+"]}}"
	const expands = "sluice.yaml:2: aliases expand to too many values, above 16 MiB in all; use fewer of them, or smaller anchors"
	for name, c := range map[string]struct{ text, want string }{
		"at the limit":  {padded(1 << 20), "<nil>"},
		"above it":      {padded(1<<20 + 1), "sluice.yaml: the file is larger than 1 MiB"},
		"a short text":  {"x-a: &a short" + uses, "<nil>"},
		"a long text":   {"x-a: &a " + long + uses, expands},
		"a tagged text": {"x-a: &a !!str " + long + uses, expands},
		"a long key":    {"x-a: &a {" + long + ": 1}" + uses, expands},
	} {
		if _, err := config.Parse([]byte(c.text)); fmt.Sprint(err) != c.want {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
	if _, err := config.ParseTranslated([]byte(padded(1<<20+1)), config.Origin{File: "atlantis.yaml"}); err != nil {
		t.Errorf("a translation that outgrows its origin: %v", err)
	}
}

func TestKeysAreCountedForEachMap(t *testing.T) {
	lines := func(format string, count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i)
		}
		return "x-a:\n" + text.String()
	}
	for text, want := range map[string]string{
		lines(" k%d:\n  a: 1\n", 10_001):                            "sluice.yaml:20002: a map has more than 10000 keys",
		lines("- a: %d\n  b: 1\n", 5001):                            "<nil>",
		lines(" k%d:\n  a: 1\n  b: 1\n  c: 1\n  d: 1\n", 2501):      "<nil>",
		"x-a:\n [\n" + strings.Repeat("  {a: 1},\n", 10_001) + " ]": "<nil>",
	} {
		if _, err := config.Parse([]byte(text)); fmt.Sprint(err) != want {
			t.Errorf("%.30q: got %v, want %s", text, err, want)
		}
	}
}

func TestEmptyValuesAreCounted(t *testing.T) {
	parse := func(item string, count int) error {
		_, err := config.Parse([]byte("x-a:\n" + strings.Repeat(item+"\n", count) + "x-b: 1\n"))
		return err
	}
	const many, want = 20_000, "too many values are left empty for a file this long"
	for _, item := range []string{"- # none\n-", "- a:", "- a:\n  b: 1", "- {a}", "- {a, b: 1}", "- {b: 1, a: }", "- {b: {}, a}"} {
		if err := parse(item, 2_000); err != nil {
			t.Errorf("a short file of %q: %v", item, err)
		}
		if err := parse(item, many); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", item, err, want)
		}
	}
	for _, item := range []string{"- a: null", "-\n  a", "- a:\n  - b", "- a: # one\n    b", "- {}", "- {a: 1,}", "- [a, b]"} {
		if err := parse(item, many); err != nil {
			t.Errorf("%q has no empty value: %v", item, err)
		}
	}
}
