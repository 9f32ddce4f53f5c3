package impact_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/git/gittest"
)

const (
	plainMode      git.Mode = "100644"
	executableMode git.Mode = "100755"
)

// treeEntry is a file, a link with its target, or a submodule with its commit.
type treeEntry struct {
	mode    git.Mode
	content string
}

// wholeTree is all the entries of a commit, by path.
type wholeTree map[string]treeEntry

func (w wholeTree) write(name, content string) { w[name] = treeEntry{plainMode, content} }

// importer makes commits with no work tree, which is quick and allows any entry.
type importer struct {
	t    testing.TB
	dir  string
	repo *git.Repo
}

func newImporter(t testing.TB) importer {
	t.Helper()
	dir := gittest.New(t).Dir
	repo, err := git.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return importer{t, dir, repo}
}

// commit returns the ids of a new line of commits, one for each tree.
func (im importer) commit(trees ...wholeTree) []string {
	im.t.Helper()
	var stream bytes.Buffer
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	stream.WriteString("reset refs/heads/imported\n")
	for i, tree := range trees {
		fmt.Fprintf(&stream, "commit refs/heads/imported\nmark :%d\ncommitter Ada <ada@example.com> 0 +0000\ndata 0\ndeleteall\n", i+1)
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			if e := tree[name]; e.mode == git.Submodule {
				fmt.Fprintf(&stream, "M %s %s \"%s\"\n", e.mode, e.content, quote.Replace(name))
			} else {
				fmt.Fprintf(&stream, "M %s inline \"%s\"\ndata %d\n%s\n", e.mode, quote.Replace(name), len(e.content), e.content)
			}
		}
		fmt.Fprintf(&stream, "\nget-mark :%d\n", i+1)
	}
	cmd := exec.CommandContext(im.t.Context(), "git", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--force")
	cmd.Dir, cmd.Stdin = im.dir, &stream
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	out, err := cmd.CombinedOutput()
	if err != nil {
		im.t.Fatalf("git fast-import: %v\n%s", err, out)
	}
	return strings.Fields(string(out))
}
