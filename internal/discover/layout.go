package discover

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/git"
	"github.com/sluice/sluice/internal/stack"
)

// Layout is the stacks of a Tree under a config. It never changes.
type Layout struct {
	// Stacks are sorted by name.
	Stacks []*Stack
	// Resolution has the config's warnings, and its guards for any directory.
	Resolution *config.Resolution

	groupsOf map[string][]*inputGroup
	byDir    map[string][]*Stack
}

// Stack is a root module in one workspace.
type Stack struct {
	stack.Definition
	Autoplan bool
	// Guards and Choice are those of this layout's config, which the caller may not trust.
	Guards stack.Guards
	Choice config.Choice
	// State is the state's identity as far as the code and config tell it.
	State stack.StateID
	// Backend is what State would be in the default workspace.
	Backend stack.StateID
	// Reads are the states that its terraform_remote_state and tfe_outputs
	// blocks are known to read, sorted, each equal to the State of the stack that writes it.
	Reads []stack.StateID
	// Units are the directories, from the root, of a Terragrunt unit's dependencies.
	Units []string
	// DependsOn and Rollout are the config's.
	DependsOn []config.Dependency
	Rollout   stack.Rollout
	// Error says, with file and line, why the stack cannot be planned.
	Error    string
	Warnings []string
	// Files is a hash of the input files' paths, modes and contents.
	Files string
}

// In gives the stacks of one directory.
func (l *Layout) In(dir string) []*Stack { return l.byDir[dir] }

// Users gives the stacks that have a file as an input. One may appear twice.
func (l *Layout) Users(file string) []*Stack {
	var users []*Stack
	for _, g := range l.groupsOf[file] {
		users = append(users, g.stacks...)
	}
	return users
}

// builder is the working state for one Layout.
type builder struct {
	tree     *Tree
	config   *config.Config
	repoName string
	layout   *Layout

	groups map[groupKey]*inputGroup
	// named are the var and backend files. Such a file belongs to the stacks
	// that name it, and not to the others in their directory.
	named map[namedFile]bool
	// tenantFiles are those that a tenant names. They are not any directory's.
	tenantFiles map[string]bool
	// blobs are the files other than code that have been read.
	blobs map[blobKey]*facts
	// localStates are the stacks' local states, by the path of the file.
	localStates map[string]stack.StateID
	// written are the stacks' states, and incomplete, by type, the remote
	// backends whose settings do not locate one.
	written    map[stack.StateID]bool
	incomplete map[string][]incompleteBackend
}

type namedFile struct{ stackDir, path string }

// Layout applies cfg to a tree of repo, whose name is "host/owner/name". What
// is wrong with one stack is that stack's Error.
func (f *Finder) Layout(ctx context.Context, repo *git.Repo, name string, tree *Tree, cfg *config.Config) (*Layout, error) {
	resolution := cfg.Resolve(tree.roots(cfg), tree.filesBelow)
	tree = tree.withBareDirs(resolution.Stacks)
	b := &builder{
		tree:        tree,
		config:      cfg,
		repoName:    name,
		layout:      &Layout{Resolution: resolution, groupsOf: make(map[string][]*inputGroup, len(tree.files)), byDir: map[string][]*Stack{}},
		groups:      map[groupKey]*inputGroup{},
		named:       map[namedFile]bool{},
		tenantFiles: map[string]bool{},
		localStates: map[string]stack.StateID{},
		written:     map[stack.StateID]bool{},
		incomplete:  map[string][]incompleteBackend{},
	}
	b.warnOfStackFiles()
	var requests []request
	for _, configured := range resolution.Stacks {
		requests = append(requests, b.add(configured)...)
	}
	var err error
	if b.blobs, err = f.read(ctx, repo, requests); err != nil {
		return nil, err
	}
	found, err := f.surveyAll(ctx, repo, b)
	if err != nil {
		return nil, err
	}
	for i, s := range b.layout.Stacks {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		b.trace(s, resolution.Stacks[i], found[i])
	}
	for i, s := range b.layout.Stacks {
		b.connect(s, found[i].upstream)
		slices.Sort(s.Warnings)
		s.Warnings = slices.Compact(s.Warnings)
	}
	return b.layout, nil
}

// add puts a stack in the layout, and gives its version, var and backend files.
func (b *builder) add(configured config.Stack) (requests []request) {
	s := &Stack{Definition: configured.Definition, Autoplan: configured.Autoplan, Guards: configured.Guards, Choice: configured.Choice,
		DependsOn: configured.DependsOn, Rollout: configured.Rollout}
	s.Engine = cmp.Or(s.Engine, b.tree.defaultEngine(s.Dir))
	s.Terragrunt = b.tree.unitAt(s.Dir) != nil
	if !configured.JobsVariableSet && b.tree.declaresFlag(s.Definition, stack.DefaultJobsVariable) {
		s.OneShot.Variable, s.OneShot.Implied = stack.DefaultJobsVariable, true
	}
	b.layout.Stacks = append(b.layout.Stacks, s)
	b.layout.byDir[s.Dir] = append(b.layout.byDir[s.Dir], s)

	requests = b.tree.versionRequests(s)
	dir, names := b.tree.actualDir(s.Dir), b.tree.varFiles(s.Definition)
	for _, file := range s.BackendConfigFiles {
		names = append(names, path.Join(dir, file))
	}
	for _, name := range names {
		r, err := b.tree.valuesFile(name)
		if err == nil {
			requests = append(requests, r)
		}
		for _, file := range []string{name, r.file.Path} {
			b.named[namedFile{dir, file}] = true
			b.tenantFiles[file] = b.tenantFiles[file] || s.Tenant != ""
		}
	}
	return requests
}

// surveyAll evaluates every stack. Which files a stack reads can depend on what
// others hold, so it goes in rounds, each with one call to git for all stacks.
func (f *Finder) surveyAll(ctx context.Context, repo *git.Repo, b *builder) ([]*findings, error) {
	const maxRounds = 8
	found := make([]*findings, len(b.layout.Stacks))
	pending := make([]int, len(found))
	for i := range pending {
		pending[i] = i
	}
	for round := 0; round < maxRounds && len(pending) > 0; round++ {
		err := inParallel(ctx, len(pending), func(i int) {
			found[pending[i]] = b.tree.survey(b.layout.Stacks[pending[i]].Definition, b.blobs)
		})
		if err != nil {
			return nil, err
		}
		var requests []request
		for _, i := range pending {
			requests = append(append(requests, found[i].missing...), found[i].unseen...)
		}
		fetched, err := f.read(ctx, repo, requests)
		if err != nil {
			return nil, err
		}
		maps.Copy(b.blobs, fetched)
		readsFiles := func(template request) bool { return len(fetched[template.key()].sites) > 0 }
		pending = slices.DeleteFunc(pending, func(i int) bool {
			return len(found[i].missing) == 0 && !slices.ContainsFunc(found[i].unseen, readsFiles)
		})
	}
	for _, i := range pending {
		found[i].warnings = append(found[i].warnings, "Its files lead on to other files in too long a chain to follow; add the rest to watch in "+config.Filename)
	}
	return found, nil
}
