package git

import (
	"bytes"
	"context"
	"fmt"
	"slices"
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

func (f File) isRegular() bool { return f.Mode != Symlink && f.Mode != Submodule }

var listTree = []string{"ls-tree", "-r", "-z", "--long", "--full-tree"}

// Files lists everything in a commit or tree, sorted by path.
func (r *Repo) Files(ctx context.Context, tree string) ([]File, error) {
	if err := checkRevisions(tree); err != nil {
		return nil, err
	}
	files, err := remembered(listings, objectKey{r.dir, tree}, func() ([]File, error) {
		out, err := r.run(ctx, invocation{args: slices.Concat(listTree, []string{tree})})
		if err != nil {
			return nil, err
		}
		return parseListing(out)
	})
	return slices.Clone(files), err
}

func parseListing(out []byte) ([]File, error) {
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

// Blobs returns the contents of blobs, in the order of ids, with one call to git.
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

// present returns those of the objects that the repository holds, with one call to git.
func (r *Repo) present(ctx context.Context, ids ...string) (map[string]bool, error) {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !fullID.MatchString(id) })
	if len(ids) == 0 {
		return nil, nil
	}
	out, err := r.run(ctx, invocation{args: []string{"cat-file", "--batch-check=%(objectname)", "--buffer"}, stdin: strings.Join(ids, "\n") + "\n"})
	found := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		if id, _, missing := strings.Cut(strings.TrimSpace(line), " "); !missing {
			found[id] = true
		}
	}
	return found, err
}
