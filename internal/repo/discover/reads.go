package discover

import (
	"path"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
)

var globSyntax = regexp.MustCompile(`\*\*/|[*?]|\[[^\]]*\]|\{.*\}`)

// selectionsOf returns what a function reads, and makes a guess where that may not be all.
func (s *scope) selectionsOf(found site) (selections []selection) {
	patterns := []string{""}
	if found.role == roleFileset && found.detail != nil {
		patterns = s.shapes(found.detail)
	}
	for _, shape := range s.shapes(found.path) {
		for _, pattern := range patterns {
			if s.steps++; s.exhausted() {
				return selections
			}
			full := shape
			if pattern != "" {
				full += "/" + globSyntax.ReplaceAllString(pattern, wildcard)
			}
			name, inside := fromRoot(s.home, full)
			switch {
			case strings.HasPrefix(full, wildcard):
				// Only a whole file name is worth a search of the repository.
				if ending := path.Clean(full[strings.LastIndex(full, wildcard)+1:]); strings.Contains(ending, "/") && !strings.Contains(ending, "..") {
					selections = append(selections, selection{root: ".", match: matchEnding, pattern: ending[strings.IndexByte(ending, '/'):]})
				} else {
					s.guessAnywhere(selection{pattern: full}.ending())
				}
			case !inside:
			case pattern != "" && !strings.Contains(shape+pattern, wildcard):
				if dir, ok := fromRoot(s.home, shape); ok {
					selections = append(selections, globSelection(dir, pattern))
				}
			default:
				selected, isNarrow := s.narrow(shapeSelection(name), s.dir)
				if !isNarrow {
					s.guessAnywhere("")
				}
				if isNarrow || selected.root != "." {
					selections = append(selections, selected)
				}
			}
		}
	}
	return selections
}

// narrow keeps a guess from taking in other stacks. It reports false if the
// guess is no better than "anything around this code".
func (s *survey) narrow(selected selection, moduleDir string) (selection, bool) {
	if selected.match != matchShape || !s.surrounds(selected.root, moduleDir) {
		return selected, true
	}
	selected.omit = omitNamed
	if !IsMarkdown(selected.pattern) {
		selected.omit |= omitMarkdown
	}
	if strings.Trim(selected.pattern, wildcard+"/") != "" {
		return selected, true
	}
	if selected.root != s.home && selected.root != moduleDir {
		selected.omit |= omitOwned
	}
	return selected, false
}

// surrounds reports whether dir is the root module's or another's, or above one.
func (s *survey) surrounds(dir, moduleDir string) bool {
	return within(dir, s.home) || within(dir, moduleDir)
}

func (s *scope) visitMention(found site) {
	dirs := []string{s.home}
	if found.detail != nil {
		for _, shape := range s.shapes(found.detail) {
			if dir, inside := fromRoot(s.home, shape); inside && dir != s.home && !strings.Contains(dir, wildcard) {
				dirs = append(dirs, dir)
			}
		}
	}
	for _, shape := range s.shapes(found.path) {
		// What comes from a resource is most often a file that the plan itself writes.
		if found.takesFile && s.caller == nil && strings.Trim(shape, wildcard+"./") == "" && strings.Contains(shape, wildcard) && refersTo(found.path, "var") {
			s.guessAnywhere("")
		}
		for _, w := range appendWords(nil, shape, found.role) {
			for _, dir := range dirs {
				if s.steps++; s.exhausted() {
					return
				}
				s.mention(w, dir, s.dir)
			}
		}
	}
}

// mention takes a word of a module for a path from dir, if it leads anywhere.
func (s *survey) mention(w word, dir, moduleDir string) {
	name, inside := fromRoot(dir, w.text)
	if !inside {
		return
	}
	if strings.ContainsAny(name, "*$") && len(s.tree.below(s.tree.actualDir(name))) == 0 {
		name = shellExpansion.ReplaceAllString(name, wildcard)
	}
	if strings.Contains(name, wildcard) {
		if selected, isNarrow := s.narrow(shapeSelection(name), moduleDir); isNarrow && isExplicit(w.text) && w.text[0] != wildcard[0] {
			selected.omit |= omitNamed
			if !IsMarkdown(name) {
				selected.omit |= omitMarkdown
			}
			if w.role == roleDefinition {
				selected.omit |= omitOwned
			}
			s.note(selected)
		}
		return
	}
	actual, through, err := s.tree.resolve(name)
	if err != nil || name == config.Filename {
		return
	}
	switch file, isFile := s.tree.File(actual); {
	case isFile:
		s.note(selection{root: name})
		if w.role == rolePath && s.unknown == nil {
			s.readScript(file)
		}
	case len(s.tree.below(actual)) == 0:
		if len(through) > 0 {
			s.note(selection{root: name})
		}
	case s.surrounds(actual, moduleDir) && (w.role != roleBundle || !isExplicit(w.text) && w.text != "." && actual != moduleDir):
	case w.role == roleBundle:
		s.note(selection{root: name, match: matchAll})
	case w.role == rolePath, w.role == roleArgument && isExplicit(w.text):
		s.note(selection{root: name, match: matchAll, omit: omitMarkdown | omitNamed})
	case isExplicit(w.text) && s.tree.dirs[actual] == nil:
		// A path to a directory with code is most often meant for its state.
		s.bases[name] = true
	}
}
