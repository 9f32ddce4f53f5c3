package git

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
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
// two commits or trees, sorted by path.
func (r *Repo) Diff(ctx context.Context, from, to string) ([]Edit, error) {
	if err := checkRevisions(from, to); err != nil {
		return nil, err
	}
	diff := func(options ...string) ([]byte, error) {
		args := append([]string{"diff-tree", "-r", "--no-renames", "--ignore-submodules=none"}, options...)
		return r.run(ctx, invocation{args: append(args, from, to, "--")})
	}
	raw, err := diff("-z", "--raw")
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	// One line of context ties a hunk to its place, and survives every clean
	// merge, since git reports changes to adjacent lines as a conflict.
	patch, err := diff("--patch", "--unified=1", "--full-index", "--diff-filter=M", "--no-ext-diff", "--no-textconv")
	if err != nil {
		return nil, err
	}
	hunks := hashHunks(patch)

	var edits []Edit
	for rest := records(raw); len(rest) >= 2; rest = rest[2:] {
		fields := strings.Fields(strings.TrimPrefix(rest[0], ":"))
		if len(fields) != 5 {
			return nil, fmt.Errorf("git diff-tree gave %q", rest[0])
		}
		oldMode, newMode, oldID, newID := fields[0], fields[1], fields[2], fields[3]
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
	return edits, nil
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
