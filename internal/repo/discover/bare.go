package discover

import (
	"maps"

	"github.com/sluice/sluice/internal/repo/config"
)

// withBareDirs gives a tree that also has the directories of stacks with no
// code. Nothing tells what their workflows read, so each owns all that is below it.
func (t *Tree) withBareDirs(stacks []config.Stack) *Tree {
	extended := t
	for _, s := range stacks {
		dir := t.actualDir(s.Dir)
		if extended.dirs[dir] != nil {
			continue
		}
		if extended == t {
			extended = new(*t)
			extended.dirs = maps.Clone(t.dirs)
		}
		d := extended.dir(dir)
		d.bare, d.owned = true, t.below(dir)
	}
	return extended
}
