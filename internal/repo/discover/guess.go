package discover

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// A guess is a selection of files that a stack may read, though nothing shows
// that it does. It counts as any input, but leaves out what is implausible, so
// that a README, an application and another stack's own files select nothing.

func (f *findings) guess(selected selection) {
	if f.guesses == nil {
		f.guesses = map[selection]bool{}
	}
	selected.omit |= omitAbout | omitNamed
	f.guesses[selected] = true
}

// guessBelow is for code that cannot be seen, and so may read anything under a root module.
func (f *findings) guessBelow(dir string) {
	f.guess(selection{root: dir, match: matchAll, omit: omitInfrastructure})
}

// guessAnywhere is for a path of which at most the extension is known.
func (s *survey) guessAnywhere(extension string) {
	anywhere := selection{root: ".", match: matchShape, pattern: wildcard + extension, omit: omitOwned}
	if extension == "" {
		anywhere.omit |= omitInfrastructure
	} else if !s.guesses[withoutApplications(anywhere)] && !s.search(anywhere) {
		return
	}
	s.guess(withoutApplications(anywhere))
	s.guessBelow(s.home)
}

// withoutApplications leaves them out, unless the path is known to end like source code.
func withoutApplications(selected selection) selection {
	selected.omit |= omitAbout | omitNamed
	if !slices.Contains(sourceExtensions, selected.ending()) {
		selected.omit |= omitApplications
	}
	return selected
}

// giveUp is for a stack whose reads cannot be followed to their end.
func (f *findings) giveUp(reason string) {
	f.guess(selection{root: ".", match: matchAll})
	f.warnings = append(f.warnings, reason+", so nearly every change plans this stack")
}

// guessUnitReads adds what a Terragrunt unit may read.
func (s *survey) guessUnitReads() {
	unit := s.tree.unitAt(s.definition.Dir)
	if unit == nil {
		return
	}
	// Its files are copied over its source, and generated code can read them too.
	s.guessBelow(s.workDir())
	if unit.ReadsUnknown {
		s.guessAnywhere("")
	}
	if unit.ReadsUnknownConfig {
		s.guessAnywhere(".hcl")
	}
}

// guessOverrides evaluates the stack again without the values that the environment can override.
func (s *survey) guessOverrides(roots []string) {
	// Where all of the environment is known, nothing suggests that the stack reads what another is known to.
	omit := omitKnown
	if s.env.Hidden {
		omit = 0
	}
	assumed := slices.Collect(maps.Keys(s.assumed))
	if slices.ContainsFunc(assumed, s.env.sets) {
		s.guessWithout(roots, s.env.sets, 0, 0)
	}
	if slices.ContainsFunc(assumed, func(name string) bool { return !s.env.sets(name) }) {
		s.guessWithout(roots, func(string) bool { return true }, omit, omitMarkdown)
	}
	if s.tree.dirs[s.home] == nil {
		return
	}
	// Such a path may go to a provider or a remote module, and so be read by no expression.
	for name, v := range s.tree.dirs[s.home].module(s.definition.Engine).variables {
		if file, inside := fromRoot(s.home, v.defaultPath); v.defaultPath != "" && inside && !s.isFixed(name) && path.Ext(file) != "" {
			s.guessBeside(selection{root: file}, omit)
		}
	}
}

// guessWithout adds what is read if some variables are unknown. omitIfVague is for paths of which nothing is then known.
func (s *survey) guessWithout(roots []string, unknown func(variable string) bool, omit, omitIfVague omission) {
	again := &survey{tree: s.tree, blobs: s.blobs, env: s.env, definition: s.definition, home: s.home, varFiles: s.varFiles, unknown: unknown}
	again.reads, again.bases = map[selection]bool{}, map[string]bool{}
	again.run(roots)
	if again.exhausted() {
		again.guessAnywhere("")
	}
	s.missing, s.unseen = append(s.missing, again.missing...), append(s.unseen, again.unseen...)
	for key, sources := range again.sources {
		if slices.Contains(sources, wildcard) && s.sources[key] != nil && !slices.Contains(s.sources[key], wildcard) {
			s.sources[key] = append(s.sources[key], wildcard)
		}
	}
	for selected := range again.guesses {
		if s.guesses[selected] {
			continue
		}
		if selected.omit |= omit; selected.ending() == "" {
			selected.omit |= omitIfVague
		}
		s.guess(selected)
	}
	for selected := range again.reads {
		if s.reads[selected] {
			continue
		}
		if selected.omit |= omit; selected.match != matchFile && within(selected.root, s.home) {
			selected = withoutApplications(selected)
		}
		s.guess(selected)
	}
	for selected := range s.computed {
		if !again.reads[selected] && selected.root != "." {
			s.guessBeside(selected, omit)
		}
	}
}

// guessBeside is for a default: another value is likely to name a like file, or a directory, beside it.
func (s *survey) guessBeside(selected selection, omit omission) {
	beside := selection{root: path.Dir(selected.root), match: matchAll, omit: omit | omitInfrastructure}
	if extension := path.Ext(selected.root); selected.match == matchFile && extension != "" {
		beside.match, beside.pattern = matchGlob, "*"+strings.Map(withoutGlobSyntax, extension)
	} else if within(beside.root, s.home) {
		return
	}
	s.guess(beside)
}

func withoutGlobSyntax(r rune) rune {
	if strings.ContainsRune(`*[]{}\`, r) {
		return '?'
	}
	return r
}
