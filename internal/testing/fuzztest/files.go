package fuzztest

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/internal/repo/config"
)

// SameHoweverSaved fails unless read gives the same for text as for what an editor on Windows makes of it.
func SameHoweverSaved[T any](t *testing.T, text string, read func(raw []byte) T, options ...cmp.Option) {
	t.Helper()
	want := read([]byte(text))
	if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\ufeff") {
		return
	}
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	// One of the two, since each is a whole parse.
	saved := "\ufeff" + windows
	if len(text)%2 == 0 {
		var err error
		if saved, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, read([]byte(saved)), options...); diff != "" {
		t.Fatalf("saved as %q, it reads otherwise (-clean +saved):\n%s", saved, diff)
	}
}

// PointsInto fails unless err is nil, or a mistake with a message and a place in the file.
func PointsInto(t *testing.T, err error, filename, text string) {
	t.Helper()
	if err == nil {
		return
	}
	lines := 1 + strings.Count(text, "\n") + strings.Count(text, "\r")
	if mistake, ok := errors.AsType[*config.Error](err); !ok || mistake.File != filename || mistake.Message == "" || mistake.Line < 0 || mistake.Line > lines {
		t.Fatalf("the error does not point into the %d lines of %s: %#v", lines, filename, err)
	}
}
