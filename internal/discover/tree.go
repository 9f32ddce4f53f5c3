package discover

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/git"
)

// Tree is a commit's files with its code parsed. It depends on no config, and
// never changes.
type Tree struct {
	// files are sorted by path.
	files []git.File
	// targets are the symbolic links' targets, by the link's path.
	targets map[string]string
	// dirs are the directories that hold code.
	dirs map[string]*codeDir
	// testDirs are the directories that hold the engine's test files.
	testDirs map[string]bool
}

type codeDir struct {
	code []codeFile
	// owned are the files in and below the directory that no deeper one owns.
	owned []git.File
}

type codeFile struct {
	path string
	// actual is path with symbolic links followed.
	actual string
	*facts
}

// Scan reads a commit, or a tree.
func (f *Finder) Scan(ctx context.Context, repo *git.Repo, commit string) (*Tree, error) {
	files, err := repo.Files(ctx, commit)
	if err != nil {
		return nil, err
	}
	t := &Tree{files: files, targets: map[string]string{}, dirs: map[string]*codeDir{}, testDirs: map[string]bool{}}
	if err := f.readLinks(ctx, repo, t); err != nil {
		return nil, err
	}
	if err := f.readCode(ctx, repo, t); err != nil {
		return nil, err
	}
	for _, file := range files {
		if isTestFile(file.Path) {
			t.testDirs[path.Dir(file.Path)] = true
		}
		if owner, ok := nearest(path.Dir(file.Path), func(dir string) bool { return t.dirs[dir] != nil }); ok {
			t.dirs[owner].owned = append(t.dirs[owner].owned, file)
		}
	}
	return t, nil
}

func (f *Finder) readLinks(ctx context.Context, repo *git.Repo, t *Tree) error {
	var requests []request
	for _, file := range t.files {
		if file.Mode == git.Symlink {
			requests = append(requests, request{file, linkTarget})
		}
	}
	known, err := f.read(ctx, repo, requests)
	if err != nil {
		return err
	}
	for _, r := range requests {
		t.targets[r.file.Path] = known[r.key()].target
	}
	return nil
}

func (f *Finder) readCode(ctx context.Context, repo *git.Repo, t *Tree) error {
	var names []string
	var requests []request
	add := func(file codeFile) {
		dir := path.Dir(file.path)
		t.dirs[dir] = cmp.Or(t.dirs[dir], &codeDir{})
		t.dirs[dir].code = append(t.dirs[dir].code, file)
	}
	for _, file := range t.files {
		if !IsCode(file.Path) || file.Mode == git.Submodule || isUnder(file.Path, ".terraform", ".terragrunt-cache") {
			continue
		}
		content, err := t.open(file.Path)
		if err != nil {
			add(codeFile{path: file.Path, facts: &facts{fault: &fault{reason: "the symbolic link " + err.Error()}}})
			continue
		}
		as := nativeCode
		if strings.HasSuffix(file.Path, ".json") {
			as = jsonCode
		}
		names, requests = append(names, file.Path), append(requests, request{content, as})
	}
	known, err := f.read(ctx, repo, requests)
	if err != nil {
		return err
	}
	for i, r := range requests {
		add(codeFile{path: names[i], actual: r.file.Path, facts: known[r.key()]})
	}
	return nil
}

// File gives the entry at exactly this path.
func (t *Tree) File(name string) (git.File, bool) {
	if i := t.search(name); i < len(t.files) && t.files[i].Path == name {
		return t.files[i], true
	}
	return git.File{}, false
}

func (t *Tree) search(name string) int {
	i, _ := slices.BinarySearchFunc(t.files, name, func(file git.File, name string) int { return strings.Compare(file.Path, name) })
	return i
}

// below gives the file at name, or all files under it.
func (t *Tree) below(name string) []git.File {
	if name == "." {
		return t.files
	}
	if file, ok := t.File(name); ok {
		return []git.File{file}
	}
	// "0" is the byte after "/".
	return t.files[t.search(name+"/"):t.search(name+"0")]
}

// filesBelow gives the sorted paths of the files in and below a directory.
func (t *Tree) filesBelow(dir string) []string {
	var names []string
	for _, file := range t.below(dir) {
		names = append(names, file.Path)
	}
	return names
}

// These read as the end of a sentence about a path.
var (
	errEscapes = errors.New("leaves the repository")
	errLoop    = errors.New("is part of a loop of symbolic links")
	errMissing = errors.New("leads to no file")
)

// resolve follows the symbolic links in a path from the root, as the file
// system would. It also gives the links and submodules that it went through.
func (t *Tree) resolve(name string) (actual string, through []git.File, err error) {
	const maxLinks = 40
	if path.IsAbs(name) {
		return "", nil, errEscapes
	}
	actual = "."
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		segment := rest[0]
		rest = rest[1:]
		if segment == ".." && actual == "." {
			return "", through, errEscapes
		}
		next := path.Join(actual, segment)
		file, _ := t.File(next)
		switch file.Mode {
		case git.Submodule:
			return next, append(through, file), nil
		case git.Symlink:
			through = append(through, file)
			if len(through) > maxLinks {
				return "", through, errLoop
			}
			if path.IsAbs(t.targets[next]) {
				return "", through, errEscapes
			}
			rest = append(strings.Split(t.targets[next], "/"), rest...)
		default:
			actual = next
		}
	}
	return actual, through, nil
}

// open gives the regular file that name leads to.
func (t *Tree) open(name string) (git.File, error) {
	actual, _, err := t.resolve(name)
	if err != nil {
		return git.File{}, err
	}
	file, ok := t.File(actual)
	if !ok || file.Mode == git.Submodule {
		return git.File{}, errMissing
	}
	return file, nil
}

// nearest gives dir, or the first directory above it, that is wanted.
func nearest(dir string, wanted func(string) bool) (string, bool) {
	for !wanted(dir) {
		parent := path.Dir(dir)
		if parent == dir {
			return "", false
		}
		dir = parent
	}
	return dir, true
}
