package git

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
)

func TestAPackedCommitCanBeClonedWithoutItsHistory(t *testing.T) {
	ctx := t.Context()
	mirror, parent, base, head := diverge(t, gittest.Files{"a/kept": "1", "gone": "2"}, gittest.Files{"gone": gittest.Deleted}, gittest.Files{"b/new": "3"})
	merged := must(mirror.Merge(ctx, base, head))(t)
	var pack bytes.Buffer
	dir := filepath.Join(t.TempDir(), "source.git")
	if err := errors.Join(mirror.Pack(ctx, merged, &pack), Unpack(ctx, dir, merged, bytes.NewReader(pack.Bytes()))); err != nil {
		t.Fatal(err)
	}
	unpacked := must(OpenMirror(ctx, dir))(t)
	if got := contents(t, unpacked, merged); !maps.Equal(got, gittest.Files{"a/kept": "1", "b/new": "3"}) {
		t.Errorf("the commit holds %q", got)
	}
	if must(unpacked.Has(ctx, parent))(t) || must(unpacked.Has(ctx, head))(t) {
		t.Error("the history came along")
	}

	// This is how the executor checks out.
	c := gittest.New(t)
	c.Git("clone", "--quiet", "--shared", "--no-checkout", "--template=", "--", dir, "run")
	c.Git("-C", "run", "checkout", "--quiet", "--detach", merged+"^{commit}", "--")
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	c.Git("-C", "run", "fsck")
	if log, status := c.Git("-C", "run", "log", "--format=%H"), c.Git("-C", "run", "status", "--short"); log != merged || status != "" {
		t.Errorf("the clone has the log %q and the status %q", log, status)
	}

	if Unpack(ctx, t.TempDir(), merged, bytes.NewReader(pack.Bytes()[:pack.Len()-1])) == nil || Unpack(ctx, t.TempDir(), head, &pack) == nil {
		t.Error("a pack that is cut short, or of another commit, was taken")
	}
	if err := mirror.Pack(ctx, strings.Repeat("a", 40), &pack); !errors.Is(err, ErrNoSuchCommit) {
		t.Errorf("a missing commit gave %v", err)
	}
}
