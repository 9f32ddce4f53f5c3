package discover

import (
	"cmp"
	"context"
	"path"
	"strings"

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
	// Guards are those of this layout's config, which the caller may not trust.
	Guards stack.Guards
	// State is the state's identity as far as the code and config tell it.
	State stack.StateID
	// Backend is what State would be in the default workspace.
	Backend stack.StateID
	// Reads are the states that its terraform_remote_state blocks are known to
	// read, sorted, each equal to the State of the stack that writes it.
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
	tree   *Tree
	config *config.Config
	layout *Layout

	groups  map[groupKey]*inputGroup
	modules map[moduleKey]*module
	// named are the var and backend files. Such a file belongs to the stacks
	// that name it, and not to the others in their directory.
	named        map[namedFile]bool
	backendFiles map[blobKey]*facts
}

type namedFile struct{ stackDir, path string }

type moduleKey struct {
	dir    string
	engine stack.Engine
}

// Layout applies cfg to a tree of repo, whose name is "host/owner/name". What
// is wrong with one stack is that stack's Error.
func (f *Finder) Layout(ctx context.Context, repo *git.Repo, name string, tree *Tree, cfg *config.Config) (*Layout, error) {
	resolution := cfg.Resolve(tree.roots(cfg), tree.filesBelow)
	b := &builder{
		tree:    tree,
		config:  cfg,
		layout:  &Layout{Resolution: resolution, groupsOf: map[string][]*inputGroup{}, byDir: map[string][]*Stack{}},
		groups:  map[groupKey]*inputGroup{},
		modules: map[moduleKey]*module{},
		named:   map[namedFile]bool{},
	}
	var requests []request
	for _, configured := range resolution.Stacks {
		s := &Stack{Definition: configured.Definition, Autoplan: configured.Autoplan, Guards: configured.Guards,
			DependsOn: configured.DependsOn, Rollout: configured.Rollout}
		s.Engine = cmp.Or(s.Engine, tree.defaultEngine(s.Dir))
		b.layout.Stacks = append(b.layout.Stacks, s)
		b.layout.byDir[s.Dir] = append(b.layout.byDir[s.Dir], s)
		for _, file := range s.VarFiles {
			b.named[namedFile{s.Dir, path.Join(s.Dir, file)}] = true
		}
		for _, file := range s.BackendConfigFiles {
			b.named[namedFile{s.Dir, path.Join(s.Dir, file)}] = true
			if r, err := tree.backendFile(s.Dir, file); err == nil {
				requests = append(requests, r)
			}
		}
	}
	var err error
	if b.backendFiles, err = f.read(ctx, repo, requests); err != nil {
		return nil, err
	}
	for i, s := range b.layout.Stacks {
		b.trace(s, resolution.Stacks[i], name)
	}
	return b.layout, nil
}

func (t *Tree) backendFile(dir, name string) (request, error) {
	file, err := t.open(path.Join(dir, name))
	if strings.HasSuffix(name, ".json") {
		return request{file, jsonSettings}, err
	}
	return request{file, nativeSettings}, err
}

func (b *builder) module(dir string, engine stack.Engine) *module {
	key := moduleKey{dir, engine}
	if b.modules[key] == nil {
		b.modules[key] = b.tree.dirs[dir].module(engine)
	}
	return b.modules[key]
}
