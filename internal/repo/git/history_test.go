package git

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/vcs"
)

// diverge returns a mirror with two commits that each change a common parent.
func diverge(t *testing.T, common, ours, theirs gittest.Files) (mirror *Repo, parent, base, head string) {
	t.Helper()
	c := gittest.New(t)
	parent = c.Commit(common)
	c.Commit(ours)
	c.Git("checkout", "-b", "feature", parent)
	c.Commit(theirs)
	mirror = newMirror(t)
	tips := must(mirror.Fetch(t.Context(), vcs.Remote{URL: c.Dir}, mainRef, "refs/heads/feature"))(t)
	return mirror, parent, tips[0], tips[1]
}

func contents(t *testing.T, r *Repo, tree string) gittest.Files {
	t.Helper()
	files := must(r.Files(t.Context(), tree))(t)
	var ids []string
	for _, file := range files {
		ids = append(ids, file.ID)
	}
	got := gittest.Files{}
	for i, blob := range must(r.Blobs(t.Context(), ids...))(t) {
		got[files[i].Path] = string(blob)
	}
	return got
}

func TestMerge(t *testing.T) {
	ctx := t.Context()
	mirror, parent, base, head := diverge(t, gittest.Files{"a": "1", "empty": ""}, gittest.Files{"a": "2\n\n"}, gittest.Files{"b": "3"})
	merge := must(mirror.Merge(ctx, base, head))(t)

	equal(t, contents(t, mirror, merge), gittest.Files{"a": "2\n\n", "b": "3", "empty": ""})
	equal(t, must(mirror.Parents(ctx, merge))(t), []string{base, head})
	equal(t, len(must(mirror.Parents(ctx, parent))(t)), 0)
	equal(t, must(mirror.MergeBase(ctx, base, head))(t), parent)
	equal(t, must(mirror.IsAncestor(ctx, head, merge))(t), true)
	equal(t, must(mirror.IsAncestor(ctx, head, base))(t), false)
	equal(t, must(mirror.Has(ctx, merge))(t), true)
	equal(t, must(mirror.Has(ctx, strings.Repeat("1", 40)))(t), false)
	if _, err := mirror.IsAncestor(ctx, strings.Repeat("1", 40), base); err == nil {
		t.Error("a missing commit passed for one that is no ancestor")
	}
}

func TestMergeDependsOnlyOnItsParents(t *testing.T) {
	c := gittest.New(t)
	r := must(Open(t.Context(), c.Dir))(t)
	tree := must(r.text(t.Context(), "mktree"))(t)
	commitAt := func(date string, parents ...string) string {
		text := "tree " + tree + "\n"
		for _, parent := range parents {
			text += "parent " + parent + "\n"
		}
		text += "author A <a@example.com> " + date + " +0100\ncommitter A <a@example.com> " + date + " +0100\n\nChange\n"
		return strings.TrimSpace(string(must(r.run(t.Context(), invocation{args: []string{"hash-object", "-t", "commit", "-w", "--stdin"}, stdin: text}))(t)))
	}
	root := commitAt("1000")
	base, head := commitAt("3000", root), commitAt("2000", root)
	equal(t, c.Git("cat-file", "commit", must(r.Merge(t.Context(), base, head))(t)), "tree "+tree+"\nparent "+base+"\nparent "+head+
		"\nauthor Sluice <sluice@localhost> 3000 +0000\ncommitter Sluice <sluice@localhost> 3000 +0000\n\nMerge for planning")

	if _, err := r.Merge(t.Context(), base, commitAt("4000")); !errors.Is(err, ErrUnrelated) {
		t.Errorf("unrelated histories gave %v", err)
	}
}

func TestMergeNamesConflicts(t *testing.T) {
	const odd = "my app/\"é\"\n.tf"
	mirror, _, base, head := diverge(t, gittest.Files{odd: "1", "gone": "1", "calm": "1"},
		gittest.Files{odd: "2", "gone": gittest.Deleted}, gittest.Files{odd: "3", "gone": "2", "calm": "2"})
	_, err := mirror.Merge(t.Context(), base, head)
	conflict, _ := errors.AsType[*ConflictError](err)
	equal(t, conflict, &ConflictError{Paths: []string{"gone", odd}})
}

func TestKeepProtectsFromGarbageCollectionUntilForget(t *testing.T) {
	ctx := t.Context()
	mirror, _, base, head := diverge(t, nil, gittest.Files{"a": "1"}, gittest.Files{"b": "2"})
	first, second := must(mirror.Merge(ctx, base, head))(t), must(mirror.Merge(ctx, head, base))(t)
	survivors := func() []bool {
		must(mirror.text(ctx, "gc", "--prune=now"))(t)
		return []bool{must(mirror.Has(ctx, first))(t), must(mirror.Has(ctx, second))(t)}
	}
	equal(t, errors.Join(mirror.Keep(ctx, "1", first), mirror.Keep(ctx, "1", second), mirror.Keep(ctx, "12", second)), nil)
	equal(t, survivors(), []bool{true, true})
	equal(t, errors.Join(mirror.Forget(ctx, "1"), mirror.Forget(ctx, "1")), nil)
	equal(t, survivors(), []bool{false, true})
}

func TestDiffCountsEveryKindOfChange(t *testing.T) {
	c := gittest.New(t)
	c.Commit(gittest.Files{"moved": "text", "run.sh": "x", "link": "x", "same": "x", "binary": "\x00a"})
	c.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor")
	c.Git("commit", "-m", "Add a submodule")
	gittest.Write(t, c.Dir, gittest.Files{"moved": gittest.Deleted, "-a\t\"é\"\n": "text", "link": gittest.Link("same"), "binary": "\x00b"})
	equal(t, os.Chmod(filepath.Join(c.Dir, "run.sh"), 0o755), nil)
	c.Git("add", "--all")
	c.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("2", 40)+",vendor")
	c.Git("commit", "-m", "Change it all")

	var paths []string
	for _, edit := range must(must(Open(t.Context(), c.Dir))(t).Diff(t.Context(), "HEAD~", "HEAD"))(t) {
		paths = append(paths, edit.Path)
	}
	equal(t, paths, []string{"-a\t\"é\"\n", "binary", "link", "moved", "run.sh", "vendor"})
}

func TestPatchSurvivesOtherEditsToTheFile(t *testing.T) {
	c := gittest.New(t)
	r := must(Open(t.Context(), c.Dir))(t)
	patch := func(before, after string, others gittest.Files) string {
		from := c.Commit(gittest.Files{"a": strings.ReplaceAll(before, " ", "\n"), "z": "z\n"})
		gittest.Write(t, c.Dir, others)
		return must(r.Diff(t.Context(), from, c.Commit(gittest.Files{"a": strings.ReplaceAll(after, " ", "\n")})))(t)[0].Patch
	}
	original := patch("a b c d ", "a b NEW c d ", nil)
	equal(t, patch("x y A b c D ", "x y A b NEW c D ", gittest.Files{"z": "other\n"}), original)
	for _, other := range []string{"a NEW b c d ", "a b NEWER c d "} {
		if patch("a b c d ", other, nil) == original {
			t.Errorf("%q counts as the same patch", other)
		}
	}
}
