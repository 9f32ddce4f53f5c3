package discover

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/git"
	"github.com/sluice/sluice/internal/hclsafe"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/terragrunt"
)

// readUnits adds the Terragrunt units to a tree whose code has been read.
func (f *Finder) readUnits(ctx context.Context, repo *git.Repo, t *Tree) error {
	var dirs []string
	var configs []git.File
	oversized := map[string]bool{}
	for _, file := range t.files {
		if file.Size > hclsafe.MaxFileSize {
			oversized[file.ID] = true
		}
		if !hasSuffix(file.Path, ".hcl", ".hcl.json") || isCached(file.Path) || isTestFile(file.Path) || path.Base(file.Path) == lockFile {
			continue
		}
		configs = append(configs, file)
		if isUnitConfig(file.Path) {
			dirs = append(dirs, path.Dir(file.Path))
		}
	}
	slices.Sort(dirs)
	dirs = slices.Compact(dirs)
	files := &unitFiles{tree: t, oversized: oversized, configs: configs, contents: map[string][]byte{},
		fetch: func(ids ...string) ([][]byte, error) { return repo.Blobs(ctx, ids...) }}
	units := make([]terragrunt.Unit, len(dirs))
	if err := inParallel(ctx, len(dirs), func(i int) { units[i] = f.units.Unit(files, dirs[i]) }); err != nil {
		return err
	}
	if files.err != nil {
		return files.err
	}
	t.addUnits(dirs, units)
	return nil
}

func (t *Tree) addUnits(dirs []string, units []terragrunt.Unit) {
	included, parents := map[string]bool{}, map[string]bool{}
	for i, unit := range units {
		for _, name := range unit.Includes {
			if isUnitConfig(name) && path.Dir(name) != dirs[i] {
				included[path.Dir(name)] = true
				parents[path.Dir(name)] = parents[path.Dir(name)] || slices.Contains(unit.Parents, name)
			}
		}
	}
	for i, dir := range dirs {
		unit := &units[i]
		hasWork := t.dirs[dir] != nil || unit.GeneratesCode || len(unit.Faults) > 0
		if unit.Standalone && !parents[dir] || hasWork && !included[dir] {
			t.dir(dir).unit = unit
		}
	}
}

// warnOfStackFiles names the files whose units exist only once Terragrunt generates them.
func (b *builder) warnOfStackFiles() {
	for _, file := range b.tree.files {
		if path.Base(file.Path) == "terragrunt.stack.hcl" && !isCached(file.Path) && !b.config.Ignores(file.Path) {
			b.layout.Resolution.Warnings = append(b.layout.Resolution.Warnings,
				file.Path+" is not read, so its units are planned only if they are committed; add the file to ignore once they are.")
		}
	}
}

// unitFiles shows a tree to the Terragrunt reader.
type unitFiles struct {
	tree      *Tree
	oversized map[string]bool
	fetch     func(ids ...string) ([][]byte, error)

	mu sync.Mutex
	// configs are fetched together with the first blob that is asked for.
	configs  []git.File
	contents map[string][]byte
	// err is git's failure, which must not pass for a unit's fault.
	err error
}

func (u *unitFiles) ID(name string) (string, bool) {
	file, err := u.tree.open(name)
	return file.ID, err == nil
}

func (u *unitFiles) IsDir(name string) bool {
	actual, _, err := u.tree.resolve(name)
	_, isFile := u.tree.File(actual)
	return err == nil && !isFile && len(u.tree.below(actual)) > 0
}

func (u *unitFiles) Read(id string) ([]byte, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if content, ok := u.contents[id]; ok || u.err != nil {
		return content, u.err
	}
	if u.oversized[id] {
		return nil, errors.New(hclsafe.TooLarge().Reason)
	}
	ids, size := []string{id}, int64(0)
	for ; len(u.configs) > 0 && size < batchSize; u.configs = u.configs[1:] {
		if file := u.configs[0]; file.Mode != git.Submodule && file.Size <= hclsafe.MaxFileSize {
			ids, size = append(ids, file.ID), size+file.Size
		}
	}
	var blobs [][]byte
	if blobs, u.err = u.fetch(ids...); u.err != nil {
		return nil, u.err
	}
	for i, blob := range blobs {
		u.contents[ids[i]] = blob
	}
	return blobs[0], nil
}

// unitAt gives the unit in a directory, or nil.
func (t *Tree) unitAt(dir string) *terragrunt.Unit {
	if d := t.dirs[t.actualDir(dir)]; d != nil {
		return d.unit
	}
	return nil
}

// rootModules gives the directory whose code a stack runs. For a unit with a
// local source that is the source, and then its own, which is copied over it.
func (t *Tree) rootModules(dir string) []string {
	dir = t.actualDir(dir)
	if unit := t.unitAt(dir); unit != nil && unit.Module != "" {
		return slices.Compact([]string{t.actualDir(unit.Module), dir})
	}
	return []string{dir}
}

// traceUnit adds what the unit's Terragrunt config reads and says.
func (t *tracer) traceUnit(unit *terragrunt.Unit) {
	t.faults = append(t.faults, unit.Faults...)
	t.stack.Warnings = append(t.stack.Warnings, unit.Warnings...)
	t.stack.Units = unit.Dependencies
	if unit.Constraint != "" {
		t.stack.Constraints = append(t.stack.Constraints, unit.Constraint)
	}
	for _, name := range slices.Concat(unit.Inputs, unit.Includes) {
		t.use(t.pathGroup(name))
	}
	for _, glob := range unit.Globs {
		selected := globSelection(".", glob)
		if !IsMarkdown(glob) {
			selected.omit = omitMarkdown
		}
		t.use(t.selectionGroup(selected))
	}
	if unit.Module != "" {
		t.followSource(path.Join(t.dir, unitConfig)+": the source", unit.Module, nil)
	}
	for _, dir := range unit.Calls {
		t.followSource(path.Join(t.dir, unitConfig)+": the source of a generated module", dir, nil)
	}
}

// declaredBackend gives Terragrunt's settings over those of the code's own block.
func (t *tracer) declaredBackend() *settings {
	unit := t.tree.unitAt(t.dir)
	if unit == nil || unit.Backend == nil {
		return t.found.backend
	}
	declared := &settings{Type: unit.Backend.Type}
	if own := t.found.backend; own != nil && own.Type == declared.Type {
		declared.Settings = own.Settings
	}
	declared.Settings = slices.Concat(declared.Settings, unit.Backend.Settings)
	for _, name := range unit.Unknown {
		declared.Settings = append(declared.Settings, stack.Setting{Name: name, Value: wildcard})
	}
	return declared
}
