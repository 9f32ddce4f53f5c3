package discover

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/git"
	"github.com/sluice/sluice/internal/stack"
)

// tracer follows one stack to everything that it depends on.
type tracer struct {
	*builder
	stack *Stack

	inputs  []*inputGroup
	used    map[*inputGroup]bool
	visited map[string]bool
	faults  []string
}

// trace completes s with its inputs, constraints, state and error.
func (b *builder) trace(s *Stack, configured config.Stack, repoName string) {
	t := &tracer{builder: b, stack: s, used: map[*inputGroup]bool{}, visited: map[string]bool{}}
	if configured.Error != "" {
		t.faults = append(t.faults, configured.Error)
	}
	root := b.module(s.Dir, s.Engine)
	if root.empty {
		t.fail("%s has only .tofu files, which Terraform does not read; set engine: tofu in %s", s.Dir, config.Filename)
	}
	t.visit(s.Dir, nil)
	if file := b.tree.versionFile(s.Dir); file != "" {
		t.use(b.pathGroup(file))
	}
	for _, file := range slices.Concat(s.VarFiles, s.BackendConfigFiles) {
		name := path.Join(s.Dir, file)
		t.use(b.pathGroup(name))
		if _, err := b.tree.open(name); err != nil {
			t.fail("%s names %s, which %v", config.Filename, name, err)
		}
	}
	for _, glob := range configured.Watch {
		t.use(b.watchGroup(s.Dir, glob))
	}
	s.State = t.identify(repoName, root.backend)

	slices.Sort(s.Constraints)
	s.Constraints = slices.Compact(s.Constraints)
	slices.Sort(s.Warnings)
	s.Warnings = slices.Compact(s.Warnings)
	if len(t.faults) > 0 {
		s.Error = t.faults[0]
	}
	hash := sha256.New()
	for _, g := range t.inputs {
		hash.Write(g.digest[:])
	}
	s.Files = hex.EncodeToString(hash.Sum(nil))
}

func (t *tracer) fail(format string, args ...any) {
	t.faults = append(t.faults, fmt.Sprintf(format, args...))
}

func (t *tracer) use(g *inputGroup) {
	if t.used[g] {
		return
	}
	t.used[g] = true
	t.inputs = append(t.inputs, g)
	g.stacks = append(g.stacks, t.stack)
	t.faults = append(t.faults, g.faults...)
	t.stack.Warnings = append(t.stack.Warnings, g.warnings...)
	for _, linked := range g.linked {
		t.use(linked)
	}
}

// visit adds a module, which was reached through the chain of callers.
func (t *tracer) visit(dir string, callers []string) {
	if t.visited[dir] {
		return
	}
	t.visited[dir] = true
	m := t.module(dir, t.stack.Engine)
	t.faults = append(t.faults, m.faults...)
	t.stack.Constraints = append(t.stack.Constraints, m.constraints...)
	t.use(t.ownedGroup(dir))
	for _, c := range m.calls {
		t.followCall(c, append(callers, dir))
	}
}

func (t *tracer) followCall(c locatedCall, callers []string) {
	name, local := c.localPath(callers[len(callers)-1])
	if !local {
		return
	}
	callee, through, err := t.tree.resolve(name)
	for _, file := range through {
		t.use(t.entryGroup(file))
	}
	entry, _ := t.tree.File(callee)
	where := fmt.Sprintf("%s:%d: the source of module %q", c.file, c.line, c.name)
	switch {
	case err != nil:
		t.fail("%s %v", where, err)
	case entry.Mode == git.Submodule:
	case c.computed:
		t.stack.Warnings = append(t.stack.Warnings, where+" is computed, so every local module that it could name counts as an input")
		t.useModulesWithin(callee)
	case len(t.tree.below(callee)) == 0:
		t.fail("%s is %s, which does not exist", where, callee)
	case t.tree.dirs[callee] == nil:
		// A module with no code is valid, if useless.
		t.use(t.pathGroup(callee))
	case slices.Contains(callers, callee):
		cycle := callers[slices.Index(callers, callee):]
		t.fail("%s closes a cycle: %s -> %s", where, strings.Join(cycle, " -> "), callee)
	default:
		t.visit(callee, callers)
	}
}

// useModulesWithin adds the files of the modules that a computed source could
// name, and of those that they call. Their faults and constraints do not count,
// since most of them are not in use.
func (t *tracer) useModulesWithin(parent string) {
	var pending []string
	for dir := range t.tree.dirs {
		// A module that is only ever called this way passes for a stack.
		if within(parent, dir) && !t.tree.dirs[dir].hasBackend() {
			pending = append(pending, dir)
		}
	}
	slices.Sort(pending)
	for seen := map[string]bool{}; len(pending) > 0; pending = pending[1:] {
		dir := pending[0]
		if seen[dir] || t.tree.dirs[dir] == nil {
			continue
		}
		seen[dir] = true
		t.use(t.ownedGroup(dir))
		for _, c := range t.module(dir, t.stack.Engine).calls {
			if name, local := c.localPath(dir); local {
				callee, _, _ := t.tree.resolve(name)
				pending = append(pending, callee)
			}
		}
	}
}

// identify combines the backend block, the backend files and backend_config,
// of which the later win.
func (t *tracer) identify(repoName string, block *backend) stack.StateID {
	unlocated := stack.Identify(repoName, t.stack.Definition, stack.Backend{})
	if block == nil {
		return unlocated
	}
	settings := slices.Clone(block.settings)
	for _, name := range t.stack.BackendConfigFiles {
		r, err := t.tree.backendFile(t.stack.Dir, name)
		if err != nil {
			return unlocated
		}
		file := t.backendFiles[r.key()]
		if file.fault != nil {
			t.faults = append(t.faults, file.fault.in(r.file.Path))
			return unlocated
		}
		settings = append(settings, file.settings...)
	}
	assuming := func(guess string) stack.StateID {
		known := stack.Backend{Type: block.kind}
		for _, s := range settings {
			if s.computed {
				s.value = guess
			}
			known.Settings = append(known.Settings, stack.Setting{Name: s.name, Value: s.value})
		}
		known.Settings = append(known.Settings, t.stack.BackendConfig...)
		return stack.Identify(repoName, t.stack.Definition, known)
	}
	// A computed value matters only if it changes the identity, as a key does
	// and a role does not.
	if id := assuming("one"); id == assuming("another") {
		return id
	}
	return unlocated
}
