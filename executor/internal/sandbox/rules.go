package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// TempPrefix begins the name of a run's temporary directory. Beside a hidden path, those are hidden too.
const TempPrefix = "sluice-run-"

// Rules allow reading all that is not hidden, and no writing but what they list. Paths are
// absolute, and count with all below them. One that is missing or has a symlink in it allows nothing.
type Rules struct {
	Hidden []string
	// Read and Write win over a Hidden that is above them.
	Read, Write []string
	// Guarded stay read-only within Write.
	Guarded []string
	// Files take plain files, and no link or directory.
	Files []string
}

type access int

const (
	read access = iota
	write
	writeFiles
)

// grant is one of Landlock's rules.
type grant struct {
	path   string
	access access
}

// The rest of /dev is hidden, since root can read whole disks there.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"}

func (r Rules) grants() []grant {
	hidden := append(Resolve(r.Hidden...), "/dev")
	readOnly := append(Resolve(r.Guarded...), hidden...)
	var grants []grant
	allow := func(paths []string, a access, except []string) {
		for _, path := range paths {
			if !filepath.IsAbs(path) {
				continue
			}
			for _, part := range without(path, except) {
				grants = append(grants, grant{part, a})
			}
		}
	}
	allow(slices.Concat([]string{"/"}, r.Read, r.Write), read, hidden)
	allow(slices.Concat(devices, r.Write), write, readOnly)
	allow(r.Files, writeFiles, readOnly)
	return grants
}

// without returns the paths that make up root, less the exceptions. Landlock can only allow,
// so a directory above an exception is replaced by the entries that it has now.
func without(root string, except []string) []string {
	if slices.Contains(except, root) {
		return nil
	}
	inside := strings.TrimSuffix(root, "/") + "/"
	if !slices.ContainsFunc(except, func(path string) bool { return strings.HasPrefix(path, inside) }) {
		return []string{root}
	}
	entries, err := os.ReadDir(root)
	if os.IsPermission(err) {
		// The way to what is known of it, such as a home under a /home of mode 711, stays open.
		return throughUnlisted(inside, except)
	}
	var parts []string
	for _, entry := range entries {
		// A link is judged by where it leads.
		if entry.Type()&os.ModeSymlink == 0 && !strings.HasPrefix(entry.Name(), TempPrefix) {
			parts = append(parts, without(inside+entry.Name(), except)...)
		}
	}
	return parts
}

func throughUnlisted(inside string, except []string) (parts []string) {
	for _, path := range except {
		if rest, below := strings.CutPrefix(path, inside); below {
			name, _, _ := strings.Cut(rest, "/")
			parts = append(parts, without(inside+name, except)...)
		}
	}
	return parts
}

// Resolve follows the symlinks in those paths that are absolute, and leaves out the others.
func Resolve(paths ...string) []string {
	var resolved []string
	for _, path := range paths {
		if filepath.IsAbs(path) {
			resolved = append(resolved, resolve(filepath.Clean(path)))
		}
	}
	return resolved
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil && path != "/" {
		return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
	}
	return resolved
}
