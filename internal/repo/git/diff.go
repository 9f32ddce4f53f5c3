package git

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Edit is a path that differs between two trees. A renamed file is two Edits.
type Edit struct {
	Path string
	// Patch identifies what was done to the path. It stays the same when the
	// edit is merged with, or rebased on, changes to other lines of the file.
	Patch string
}

// Diff lists the paths whose content, mode or submodule commit differs between
// two commits or trees, sorted by path. In complete commits too, a submodule that
// has moved is one Edit.
func (r *Repo) Diff(ctx context.Context, from, to string) ([]Edit, error) {
	if err := checkRevisions(from, to); err != nil {
		return nil, err
	}
	diff := func(options ...string) ([]byte, error) {
		args := append([]string{"diff-tree", "-r", "--no-renames", "--ignore-submodules=none"}, options...)
		return r.run(ctx, invocation{args: append(args, from, to, "--")})
	}
	raw, err := diff("-z", "--raw")
	if err != nil {
		return nil, err
	}
	before, err := r.Contents(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := r.Contents(ctx, to)
	if err != nil {
		return nil, err
	}
	moved := movedSubmodules(before, after)
	if len(raw) == 0 {
		return moved, nil
	}
	// One line of context ties a hunk to its place, and survives every clean
	// merge, since git reports changes to adjacent lines as a conflict.
	patch, err := diff("--patch", "--unified=1", "--full-index", "--diff-filter=M", "--no-ext-diff", "--no-textconv")
	if err != nil {
		return nil, err
	}
	hunks := hashHunks(patch)

	edits := slices.Clone(moved)
	for rest := records(raw); len(rest) >= 2; rest = rest[2:] {
		fields := strings.Fields(strings.TrimPrefix(rest[0], ":"))
		if len(fields) != 5 {
			return nil, fmt.Errorf("git diff-tree gave %q", rest[0])
		}
		oldMode, newMode, oldID, newID := fields[0], fields[1], fields[2], fields[3]
		// Files that a submodule replaces, or that replace one, are the repository's own.
		isOwn := oldMode != absent && !before.InSubmodule(rest[1]) || newMode != absent && !after.InSubmodule(rest[1])
		if slices.ContainsFunc(moved, func(e Edit) bool { return e.Path == rest[1] || !isOwn && isAtOrBelow(rest[1], e.Path) }) {
			continue
		}
		var modeChange, contentChange string
		if oldMode != newMode {
			modeChange = newMode
		}
		if hash, ok := hunks[oldID+".."+newID]; ok {
			contentChange = hash
		} else if oldID != newID {
			contentChange = newID
		}
		edits = append(edits, Edit{Path: rest[1], Patch: modeChange + ":" + contentChange})
	}
	slices.SortFunc(edits, func(a, b Edit) int { return strings.Compare(a.Path, b.Path) })
	return edits, nil
}

// absent is the mode of a file on the side of a diff that lacks it.
const absent = "000000"

// movedSubmodules returns the outermost submodules that are new, gone, at another commit, or missing on one side only.
func movedSubmodules(before, after Contents) (moved []Edit) {
	commitAt := func(c Contents, name string) string {
		if at := slices.IndexFunc(c.Submodules, func(l Link) bool { return l.Path == name }); at >= 0 {
			return c.Submodules[at].Commit
		}
		return ""
	}
	for _, link := range slices.Concat(after.Submodules, before.Submodules) {
		name := link.Path
		same := commitAt(before, name) == commitAt(after, name) && (before.Problem(name) == "") == (after.Problem(name) == "")
		if !same && !slices.ContainsFunc(moved, func(e Edit) bool { return isAtOrBelow(name, e.Path) }) {
			moved = append(moved, Edit{Path: name, Patch: ":" + commitAt(after, name)})
		}
	}
	return moved
}

// hashHunks hashes each text file's hunks, less their line numbers. The keys
// are "old..new" blob ids, which unlike file names need no unquoting.
func hashHunks(patch []byte) map[string]string {
	hashes := map[string]string{}
	// No line of a hunk can start with a letter.
	for section := range bytes.SplitSeq(patch, []byte("\ndiff --git ")) {
		header, hunks, isText := bytes.Cut(section, []byte("\n@@"))
		_, index, _ := bytes.Cut(header, []byte("\nindex "))
		fields := bytes.Fields(index)
		if !isText || len(fields) == 0 {
			continue
		}
		_, hunks, _ = bytes.Cut(hunks, []byte("\n"))
		hash := sha256.New()
		for line := range bytes.Lines(bytes.TrimSuffix(hunks, []byte("\n"))) {
			if !bytes.HasPrefix(line, []byte("@@")) {
				hash.Write(line)
			}
		}
		hashes[string(fields[0])] = fmt.Sprintf("%x", hash.Sum(nil))
	}
	return hashes
}
