package discover

import (
	"path"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/git"
)

// roots says of each directory with code whether it is a root module. Where
// the signs are mixed the answer is yes: a needless plan is seen, and a missed
// stack is not.
func (t *Tree) roots(cfg *config.Config) map[string]bool {
	called := t.calledDirs(func(string) bool { return true })
	calledInEarnest := t.calledDirs(func(caller string) bool { return !cfg.Ignores(caller) && !t.isSample(caller) })
	linked := map[string]bool{}
	for _, d := range t.dirs {
		for _, file := range d.code {
			if path.Dir(file.actual) != path.Dir(file.path) {
				linked[file.actual] = true
			}
		}
	}

	roots := make(map[string]bool, len(t.dirs))
	for dir, d := range t.dirs {
		onlyLends := !d.has(func(file codeFile) bool { return !linked[file.path] || file.managesSomething })
		switch {
		case cfg.Ignores(dir), onlyLends:
			roots[dir] = false
		case d.hasBackend():
			roots[dir] = true
		case calledInEarnest[dir], t.isSample(dir):
			roots[dir] = false
		case called[dir], isUnder(dir, "modules", "_modules"):
			roots[dir] = d.looksRunnable(dir)
		default:
			roots[dir] = true
		}
	}
	return roots
}

func (d *codeDir) has(wanted func(codeFile) bool) bool { return slices.ContainsFunc(d.code, wanted) }

func (d *codeDir) hasBackend() bool {
	return d.has(func(file codeFile) bool { return file.backend != nil })
}

// looksRunnable looks for what a reusable module has no use for.
func (d *codeDir) looksRunnable(dir string) bool {
	return d.has(func(file codeFile) bool { return file.configuresProvider }) ||
		slices.ContainsFunc(d.owned, func(file git.File) bool { return isAutoVarFile(file.Path) && path.Dir(file.Path) == dir })
}

// isSample reports whether dir is an example or a test's fixture. A directory
// named "test" is more often an environment, so it takes another sign.
func (t *Tree) isSample(dir string) bool {
	if t.dirs[dir].hasBackend() {
		return false
	}
	_, inTestSuite := nearest(dir, func(dir string) bool {
		return isUnder(path.Base(dir), "test", "tests") && t.testDirs[dir] && t.dirs[path.Dir(dir)] != nil
	})
	return inTestSuite ||
		isUnder(dir, "examples", "_examples", "testdata", "fixtures", "test-fixtures", "test_fixtures") ||
		isUnder(dir, "modules", "_modules") && isUnder(dir, "example", "test", "tests")
}

// calledDirs gives the directories that the counted ones call as modules. A
// cycle that nothing else calls is left out, or it would hide its own members.
func (t *Tree) calledDirs(counts func(caller string) bool) map[string]bool {
	callees := map[string][]string{}
	hasCaller := map[string]bool{}
	for dir, d := range t.dirs {
		if !counts(dir) {
			continue
		}
		for _, file := range d.code {
			for _, c := range file.calls {
				name, local := c.localPath(dir)
				if !local || c.computed {
					continue
				}
				if callee, _, err := t.resolve(name); err == nil {
					callees[dir] = append(callees[dir], callee)
					hasCaller[callee] = true
				}
			}
		}
	}
	var pending []string
	for dir := range callees {
		if !hasCaller[dir] || t.dirs[dir].hasBackend() {
			pending = append(pending, dir)
		}
	}
	called := map[string]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		for _, callee := range callees[pending[0]] {
			if !called[callee] {
				called[callee] = true
				pending = append(pending, callee)
			}
		}
	}
	return called
}
