package discover

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

// module is a directory's code as one engine sees it, overrides applied.
type module struct {
	empty       bool
	faults      []string
	calls       []locatedCall
	constraints []string
	backend     *backend
}

type locatedCall struct {
	call
	file string
}

// load gives the files that engine reads, override files last.
func (d *codeDir) load(engine stack.Engine) []codeFile {
	tofuFiles := map[string]bool{}
	for _, file := range d.code {
		if isTofuCode(file.path) {
			tofuFiles[file.path] = true
		}
	}
	var primaries, overrides []codeFile
	for _, file := range d.code {
		switch {
		case engine == stack.Terraform && tofuFiles[file.path]:
		case engine == stack.Tofu && !tofuFiles[file.path] && tofuFiles[tofuTwin(file.path)]:
		case isOverride(file.path):
			overrides = append(overrides, file)
		default:
			primaries = append(primaries, file)
		}
	}
	return append(primaries, overrides...)
}

func (d *codeDir) module(engine stack.Engine) *module {
	files := d.load(engine)
	m := &module{empty: len(files) == 0}
	for _, file := range files {
		if file.fault != nil {
			m.faults = append(m.faults, file.fault.in(file.path))
		}
		overrides := isOverride(file.path)
		if overrides && len(file.constraints) > 0 {
			m.constraints = nil
		}
		m.constraints = append(m.constraints, file.constraints...)
		m.backend = cmp.Or(file.backend, m.backend)
		for _, c := range file.calls {
			if overrides {
				m.calls = slices.DeleteFunc(m.calls, func(earlier locatedCall) bool { return earlier.name == c.name })
			}
			m.calls = append(m.calls, locatedCall{c, file.path})
		}
	}
	return m
}

// localPath gives the path from the root that a call made in dir names, if its
// source is a path. For a computed source it is the directory of the known start.
func (c call) localPath(dir string) (string, bool) {
	source := strings.ReplaceAll(c.source, `\`, "/")
	if c.computed {
		if source == "" {
			return ".", true
		}
		source = source[:strings.LastIndexByte(source, '/')+1]
	}
	switch {
	case path.IsAbs(source):
		return source, true
	case strings.HasPrefix(source, "./"), strings.HasPrefix(source, "../"), source == ".", source == "..":
		return path.Join(dir, source), true
	}
	return "", false
}

// versionFile gives the nearest file that names an engine's version.
func (t *Tree) versionFile(dir string) (found string) {
	nearest(dir, func(dir string) bool {
		for _, name := range []string{tofuVersionFile, terraformVersionFile} {
			if file, ok := t.File(path.Join(dir, name)); ok {
				found = file.Path
				return true
			}
		}
		return false
	})
	return found
}

func (t *Tree) defaultEngine(dir string) stack.Engine {
	hasTofuCode := slices.ContainsFunc(t.dirs[dir].code, func(file codeFile) bool { return isTofuCode(file.path) })
	if hasTofuCode || path.Base(t.versionFile(dir)) == tofuVersionFile {
		return stack.Tofu
	}
	return stack.Terraform
}
