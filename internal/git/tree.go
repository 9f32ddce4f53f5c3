package git

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
)

// Mode is a file's kind, as git spells it.
type Mode string

// The modes that are not files with content of their own.
const (
	Symlink   Mode = "120000"
	Submodule Mode = "160000"
)

// File is an entry of a tree.
type File struct {
	// Path is relative to the root, with slashes.
	Path string
	Mode Mode
	// ID names a blob, or a submodule's commit.
	ID   string
	Size int64
}

// Files lists everything in a commit or tree, sorted by path.
func (r *Repo) Files(ctx context.Context, tree string) ([]File, error) {
	if err := checkRevisions(tree); err != nil {
		return nil, err
	}
	out, err := r.run(ctx, invocation{args: []string{"ls-tree", "-r", "-z", "--long", "--full-tree", tree}})
	if err != nil {
		return nil, err
	}
	var files []File
	for _, record := range records(out) {
		header, path, _ := strings.Cut(record, "\t")
		fields := strings.Fields(header)
		if len(fields) != 4 {
			return nil, fmt.Errorf("git ls-tree gave %q", record)
		}
		// A submodule's size is "-".
		size, _ := strconv.ParseInt(fields[3], 10, 64)
		files = append(files, File{Path: path, Mode: Mode(fields[0]), ID: fields[2], Size: size})
	}
	return files, nil
}

// Blobs gives the contents of blobs, in the order of ids, with one call to git.
func (r *Repo) Blobs(ctx context.Context, ids ...string) ([][]byte, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	out, err := r.run(ctx, invocation{
		args:  []string{"cat-file", "--batch=%(objectsize)", "--buffer"},
		stdin: strings.Join(ids, "\n") + "\n",
	})
	if err != nil {
		return nil, err
	}
	blobs := make([][]byte, len(ids))
	for i, id := range ids {
		header, rest, _ := bytes.Cut(out, []byte("\n"))
		size, err := strconv.Atoi(string(header))
		if err != nil || size >= len(rest) {
			return nil, fmt.Errorf("reading blob %s: git gave %q", id, header)
		}
		blobs[i], out = rest[:size:size], rest[size+1:]
	}
	return blobs, nil
}
