package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
)

// ErrOutside means that a path leaves the checkout.
var ErrOutside = errors.New("the path leaves the repository")

var loadedByEngine = regexp.MustCompile(`(\.tf|\.tofu|\.auto\.tfvars|^terraform\.tfvars)(\.json)?$|^\.terraform\.lock\.hcl$`)

// Stack is a stack's directory in a checkout.
type Stack struct{ root, dir string }

// Open finds the directory dir of the checkout at root.
func Open(root, dir string) (Stack, error) {
	resolved, err := Stack{root: root, dir: root}.Resolve(dir)
	if err != nil {
		return Stack{}, explain(err, "directory", dir)
	}
	entries, err := os.ReadDir(resolved)
	if err != nil {
		return Stack{}, failure.Wrap(err, "%q is not a directory", dir)
	}
	s := Stack{root: root, dir: resolved}
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink == 0 || !loadedByEngine.MatchString(entry.Name()) {
			continue
		}
		if _, err := s.Resolve(entry.Name()); errors.Is(err, ErrOutside) {
			return Stack{}, explain(err, "file", entry.Name())
		}
	}
	return s, nil
}

// Below opens a directory that was made in the checkout, by its absolute path.
func (s Stack) Below(dir string) (Stack, error) { return Open(s.root, dir) }

// Dir is absolute, and has no symlinks in it.
func (s Stack) Dir() string { return s.dir }

// Resolve follows a path from the stack's directory. The error is ErrOutside if
// it leaves the checkout, and fs.ErrNotExist, with the place where the file
// would be, if it is missing.
func (s Stack) Resolve(name string) (string, error) {
	// Only what was computed during this run can know where the checkout is.
	if inside, ok := strings.CutPrefix(name+"/", s.root+"/"); ok {
		return Stack{root: s.root, dir: s.root}.Resolve(strings.TrimSuffix("./"+inside, "/"))
	}
	if filepath.IsAbs(name) {
		return "", ErrOutside
	}
	// Not joined, since that would drop "link/.." without following the link.
	resolved, err := filepath.EvalSymlinks(s.dir + "/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = whereMissing(filepath.Join(s.dir, name)), fs.ErrNotExist
	} else if err != nil {
		return "", err
	}
	if relative, relErr := filepath.Rel(s.root, resolved); relErr != nil || !filepath.IsLocal(relative) {
		return "", ErrOutside
	}
	return resolved, err
}

// whereMissing resolves as much of a path as exists.
func whereMissing(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(whereMissing(filepath.Dir(path)), filepath.Base(path))
}

// CheckFiles makes sure that each name is a file inside the checkout. kind says
// in an error what they are for.
func (s Stack) CheckFiles(kind string, names []string) error {
	for _, name := range names {
		resolved, err := s.Resolve(name)
		if err != nil {
			return explain(err, kind, name)
		}
		if info, err := os.Stat(resolved); err != nil || !info.Mode().IsRegular() {
			return failure.Wrap(err, "the %s %q is not a file", kind, name)
		}
	}
	return nil
}

func explain(err error, kind, name string) error {
	switch {
	case errors.Is(err, ErrOutside):
		return failure.New("the %s %q leads outside the repository", kind, name)
	case errors.Is(err, fs.ErrNotExist):
		return failure.New("the %s %q does not exist at this commit", kind, name)
	}
	return failure.Wrap(err, "cannot read the %s %q", kind, name)
}
