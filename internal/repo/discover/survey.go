package discover

import (
	"path"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
	"github.com/sluice/sluice/internal/stack"
)

// maxSteps bounds the turns of loops, module instances and paths of one stack.
const maxSteps = 50_000

// findings are what evaluating one stack's code shows.
type findings struct {
	// reads are what the code reads or names.
	reads map[selection]bool
	// bases are directories that a definition names. One counts whole only if
	// the code is not seen to pick something out of it.
	bases map[string]bool
	// guesses are what it may read besides.
	guesses map[selection]bool
	// runFiles are those that steps name, other than var files.
	runFiles []string
	// unnamed are the var and backend files that a script may load, unless they are another stack's.
	unnamed []string
	// sources are the known values of computed module sources. An unknown one is a wildcard.
	sources map[callKey][]string
	// backend is nil if there is no block, or its settings cannot be read.
	backend  *settings
	upstream []upstream
	// workspaceUse is a file and line that reads terraform.workspace.
	workspaceUse     string
	faults, warnings []string

	// missing are blobs that were needed but not at hand, and unseen are such
	// templates, which matter only if they turn out to read files.
	missing, unseen []request
}

type callKey struct{ dir, name string }

// survey evaluates one stack. It does no I/O and changes nothing that is
// shared, so that many can run at once.
type survey struct {
	findings
	tree       *Tree
	blobs      map[blobKey]*facts
	env        *runEnvironment
	definition stack.Definition
	// home is the root module's directory, against which paths are resolved.
	home string
	// varFiles are in order of precedence, the strongest last.
	varFiles []*facts

	budget       hclsafe.Budget
	steps, depth int
	visited      map[string]bool
	// coarse leaves variables and loops unknown, and visits each module once.
	coarse bool

	// assumed are the root module's variables whose values were used, though the environment can override them.
	assumed map[string]bool
	// unknown is set in a further pass, and picks the variables that it takes to be overridden.
	unknown func(variable string) bool
	// computed are the reads that come from expressions, and atSite is set while those are visited.
	computed map[selection]bool
	atSite   bool
	// scripts are those that have been looked into.
	scripts map[string]bool
}

func (t *Tree) survey(definition stack.Definition, env *runEnvironment, blobs map[blobKey]*facts) *findings {
	roots := t.rootModules(definition.Dir)
	s := &survey{tree: t, blobs: blobs, env: env, definition: definition, home: roots[0]}
	s.reads, s.bases, s.computed, s.assumed = map[selection]bool{}, map[string]bool{}, map[selection]bool{}, map[string]bool{}
	s.readVarFiles()
	s.readEnvironment()
	s.guessUnitReads()
	s.run(roots)
	if s.exhausted() {
		s.budget, s.steps, s.coarse = hclsafe.Budget{}, 0, true
		s.run(roots)
		s.giveUp(definition.Dir + " is too costly to evaluate in full")
	} else {
		s.guessOverrides(roots)
	}
	found := s.findings
	return &found
}

func (s *survey) run(roots []string) {
	s.visited = map[string]bool{}
	for _, dir := range roots {
		if s.tree.dirs[dir] == nil {
			continue
		}
		root := &scope{instance: &instance{survey: s, dir: dir, module: s.tree.dirs[dir].module(s.definition.Engine)}}
		if !s.coarse && s.unknown == nil && root.module.backend != nil {
			s.backend = root.settingsOf(root.module.backend)
		}
		root.visit()
		if unit := s.tree.dirs[dir].unit; unit != nil {
			root.visitGeneratedCalls(unit.Calls)
		}
	}
}

// visitGeneratedCalls evaluates the modules that generated code calls, with their arguments unknown.
func (s *scope) visitGeneratedCalls(dirs []string) {
	for _, dir := range dirs {
		if dir = s.tree.actualDir(dir); s.tree.dirs[dir] == nil {
			continue
		}
		var c locatedCall
		for name := range s.tree.dirs[dir].module(s.definition.Engine).variables {
			c.args = append(c.args, definition{name, func() expression { return hclsafe.Literal(cty.DynamicVal) }})
		}
		s.call(dir, c, false)
	}
}

func (s *survey) exhausted() bool { return s.steps > maxSteps || s.budget.Spent() }

// Enter bounds the depth of a hclsafe.Search.
func (s *survey) Enter() bool {
	const maxDepth = 40
	if s.depth == maxDepth || s.budget.Spent() {
		return false
	}
	s.depth++
	return true
}

// Leave undoes Enter.
func (s *survey) Leave() { s.depth-- }

// Spend pays for the length of strings. The budget has paid for their number.
func (s *survey) Spend(_, bytes int) bool {
	s.steps += bytes / maxPathLength
	return !s.exhausted()
}

// note adds a selection to what is read, if the search for its files can be paid for.
func (s *survey) note(selected selection) {
	if selected.match == matchFile || s.reads[selected] || s.search(selected) {
		s.reads[selected] = true
		if s.atSite && s.computed != nil {
			s.computed[selected] = true
		}
	}
}

// search pays for a look at every file that a selection might match.
func (s *survey) search(selected selection) bool {
	const filesPerStep = 100
	s.steps += len(s.tree.below(s.tree.actualDir(selected.root))) / filesPerStep
	return s.steps <= maxSteps
}

// blob gives nil for what is not at hand, and asks for it.
func (s *survey) blob(r request) *facts {
	found := s.blobs[r.key()]
	if found == nil {
		s.missing = append(s.missing, r)
	}
	return found
}

// varFiles gives the paths of the var files that the engine loads, weakest first.
func (t *Tree) varFiles(definition stack.Definition) (names []string) {
	for _, dir := range t.rootModules(definition.Dir) {
		if t.dirs[dir] != nil {
			names = append(names, t.dirs[dir].autoVarFiles...)
		}
	}
	for _, name := range definition.VarFiles {
		names = append(names, path.Join(t.actualDir(definition.Dir), name))
	}
	return names
}

func (t *Tree) valuesFile(name string) (request, error) {
	file, err := t.open(name)
	if strings.HasSuffix(name, ".json") {
		return request{file, jsonValues}, err
	}
	return request{file, nativeValues}, err
}

func (s *survey) readVarFiles() {
	for _, name := range s.tree.varFiles(s.definition) {
		r, err := s.tree.valuesFile(name)
		if err != nil || s.blob(r) == nil {
			continue
		}
		file := s.blob(r)
		if file.fault != nil {
			s.faults = append(s.faults, file.fault.In(r.file.Path))
		}
		s.varFiles = append(s.varFiles, file)
		for _, w := range file.words {
			s.mention(w, s.home, s.home)
		}
	}
	for _, setting := range s.definition.Vars {
		for _, w := range appendWords(nil, setting.Value, roleDefinition) {
			s.mention(w, s.home, s.home)
		}
	}
}
