package discover

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/git"
)

// inputGroup is files that count together, such as a module's. Stacks share
// groups, so the work grows with the repository and not with stacks times files.
type inputGroup struct {
	digest [sha256.Size]byte
	// linked are the groups that the symbolic links among the files lead to.
	linked           []*inputGroup
	faults, warnings []string
	stacks           []*Stack
}

type groupKey struct {
	// One of these is set: a module's directory, a single entry, or a path and a glob below it.
	ownedBy    string
	entry      string
	root, glob string
}

// ownedGroup holds the files of a stack's or a module's directory.
func (b *builder) ownedGroup(dir string) *inputGroup {
	return b.group(groupKey{ownedBy: dir}, func(*inputGroup) (files []git.File) {
		// To ignore a directory that is in use only says that it is no stack.
		ignoreApplies := !b.config.Ignores(dir)
		for _, file := range b.tree.dirs[dir].owned {
			required := path.Dir(file.Path) == dir && isLoadedUnasked(file.Path)
			optional := IsMarkdown(file.Path) || b.named[namedFile{dir, file.Path}] || ignoreApplies && b.config.Ignores(file.Path)
			if required || !optional {
				files = append(files, file)
			}
		}
		return files
	})
}

// pathGroup holds the file that a path leads to, or those below it.
func (b *builder) pathGroup(name string) *inputGroup { return b.globGroup(name, "") }

// watchGroup holds the files that a glob matches from dir.
func (b *builder) watchGroup(dir, glob string) *inputGroup {
	start, rest := doublestar.SplitPattern(glob)
	if !strings.ContainsAny(rest, "*?[{") {
		return b.pathGroup(path.Join(dir, glob))
	}
	return b.globGroup(path.Join(dir, start), rest)
}

// globGroup includes the links on the way to root. Markdown counts only where
// it is asked for by name.
func (b *builder) globGroup(root, glob string) *inputGroup {
	return b.group(groupKey{root: root, glob: glob}, func(g *inputGroup) (files []git.File) {
		actual, through, err := b.tree.resolve(root)
		for _, link := range through {
			g.linked = append(g.linked, b.entryGroup(link))
		}
		if len(through) > 0 {
			b.checkLink(g, through[0].Path)
		}
		if err != nil {
			return nil
		}
		for _, file := range b.tree.below(actual) {
			matches := glob == "" || config.MatchesOrIsUnder(glob, strings.TrimPrefix(file.Path, actual+"/"))
			if file.Path == actual || matches && (!IsMarkdown(file.Path) || IsMarkdown(glob)) {
				files = append(files, file)
			}
		}
		return files
	})
}

// entryGroup holds one link or submodule, and not what it leads to.
func (b *builder) entryGroup(file git.File) *inputGroup {
	key := groupKey{entry: file.Path}
	if b.groups[key] == nil {
		b.groups[key] = &inputGroup{}
		b.register(b.groups[key], []git.File{file})
	}
	return b.groups[key]
}

func (b *builder) group(key groupKey, list func(*inputGroup) []git.File) *inputGroup {
	if g, ok := b.groups[key]; ok {
		return g
	}
	g := &inputGroup{}
	b.groups[key] = g
	files := list(g)
	b.register(g, files)
	for _, file := range files {
		if file.Mode == git.Symlink {
			g.linked = append(g.linked, b.pathGroup(file.Path))
		}
	}
	return g
}

func (b *builder) register(g *inputGroup, files []git.File) {
	hash := sha256.New()
	for _, file := range files {
		// The config counts through the definitions, so that editing a guard plans nothing.
		if file.Path != config.Filename {
			fmt.Fprintf(hash, "%s\x00%s\x00%s\x00", file.Path, file.Mode, file.ID)
			b.layout.groupsOf[file.Path] = append(b.layout.groupsOf[file.Path], g)
		}
	}
	hash.Sum(g.digest[:0])
}

func (b *builder) checkLink(g *inputGroup, link string) {
	switch actual, _, err := b.tree.resolve(link); {
	case errors.Is(err, errEscapes):
		g.faults = append(g.faults, fmt.Sprintf("%s: the symbolic link %v", link, err))
	case IsCode(link):
		// The module reports it, as an error.
	case err != nil:
		g.warnings = append(g.warnings, fmt.Sprintf("%s: the symbolic link %v", link, err))
	case len(b.tree.below(actual)) == 0:
		g.warnings = append(g.warnings, fmt.Sprintf("%s: the symbolic link %v", link, errMissing))
	}
}
