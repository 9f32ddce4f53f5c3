package git

import (
	"maps"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
)

func TestDerive(t *testing.T) {
	ctx := t.Context()
	mirror, _, base, _ := diverge(t, gittest.Files{"kept": "1", "gone": "2", "file": "3"}, gittest.Files{"changed": "4"}, gittest.Files{"other": "5"})
	edits := []FileChange{
		{Path: "gone", Removed: true}, {Path: "changed", Content: []byte("new\r\n"), Executable: true},
		{Path: "file/now a\ndirectory", Content: []byte("6")}, {Path: ".git/config", Content: []byte("7")},
	}
	derived := must(mirror.Derive(ctx, base, edits))(t)
	if got := contents(t, mirror, derived); !maps.Equal(got, gittest.Files{"kept": "1", "changed": "new\r\n", "file/now a\ndirectory": "6"}) {
		t.Errorf("the commit holds %q", got)
	}
	if first := must(mirror.Files(ctx, derived))(t)[0]; first.Mode != "100755" {
		t.Errorf("%s has the mode %s", first.Path, first.Mode)
	}
	if parents := must(mirror.Parents(ctx, derived))(t); !slices.Equal(parents, []string{base}) {
		t.Errorf("the parents are %v", parents)
	}
	if again := must(mirror.Derive(ctx, base, edits))(t); again != derived {
		t.Errorf("the same edits gave %s and %s", derived, again)
	}
	if same := must(mirror.Derive(ctx, base, nil))(t); !maps.Equal(contents(t, mirror, same), contents(t, mirror, base)) {
		t.Error("no edits changed the files")
	}
}
