package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// FileChange writes or removes one regular file.
type FileChange struct {
	// Path is relative to the root, with slashes.
	Path       string
	Content    []byte
	Executable bool
	Removed    bool
}

// Derive gives a child of parent with the edits made; the same parent and edits
// always give the same one. No ref points to it. git leaves out paths that no
// tree may have, such as those under .git.
func (r *Repo) Derive(ctx context.Context, parent string, edits []FileChange) (string, error) {
	if err := checkRevisions(parent); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp("", "sluice-derive-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	blobs, err := r.writeBlobs(ctx, scratch, edits)
	if err != nil {
		return "", err
	}
	var entries strings.Builder
	for i, edit := range edits {
		mode := "100644"
		if edit.Removed {
			mode = "0"
		} else if edit.Executable {
			mode = "100755"
		}
		fmt.Fprintf(&entries, "%s %s\t%s\x00", mode, blobs[i], edit.Path)
	}
	var tree []byte
	for _, in := range []invocation{
		{args: []string{"read-tree", parent}},
		{args: []string{"update-index", "--add", "--replace", "-z", "--index-info"}, stdin: entries.String()},
		{args: []string{"write-tree"}},
	} {
		in.env = []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}
		if tree, err = r.run(ctx, in); err != nil {
			return "", err
		}
	}
	return r.commit(ctx, strings.TrimSpace(string(tree)), "Add generated files", parent)
}

// writeBlobs gives the id of each edit's content, with one call to git.
func (r *Repo) writeBlobs(ctx context.Context, scratch string, edits []FileChange) ([]string, error) {
	var paths strings.Builder
	for i, edit := range edits {
		path := filepath.Join(scratch, strconv.Itoa(i))
		if err := os.WriteFile(path, edit.Content, 0o600); err != nil {
			return nil, err
		}
		paths.WriteString(path + "\n")
	}
	out, err := r.run(ctx, invocation{args: []string{"hash-object", "-w", "--no-filters", "--stdin-paths"}, stdin: paths.String()})
	ids := strings.Fields(string(out))
	if err == nil && len(ids) != len(edits) {
		err = fmt.Errorf("git hash-object gave %d ids for %d files", len(ids), len(edits))
	}
	return ids, err
}
