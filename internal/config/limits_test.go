package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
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
