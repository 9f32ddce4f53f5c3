package atlantis

import (
	"path"
	"slices"

	"github.com/sluice/sluice/internal/repo/discover"
)

// fileSet is the files of a commit. Both lists are sorted.
type fileSet struct {
	paths, codeDirs []string
}

func newFileSet(paths []string) fileSet {
	var dirs []string
	for _, name := range paths {
		if discover.IsCode(name) || path.Base(name) == "terragrunt.hcl" {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.Sort(dirs)
	return fileSet{paths, slices.Compact(dirs)}
}

func (s fileSet) has(name string) bool {
	_, found := slices.BinarySearch(s.paths, name)
	return found
}
