package discover

import (
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// visit evaluates an instance, and the modules that it calls.
func (s *scope) visit() {
	isFirst := !s.visited[s.dir]
	if !isFirst && (s.coarse || s.exhausted()) {
		return
	}
	s.visited[s.dir] = true
	s.steps++
	for _, file := range s.module.files {
		if isFirst && s.unknown == nil {
			s.noteConstants(file)
		}
		s.atSite = true
		s.visitSites(file.sites, nil)
		s.atSite = false
	}
	if !s.dormant && !s.coarse && s.unknown == nil {
		for _, block := range s.module.states {
			s.repeat(loopsOf(block.fields), func(inner *scope) { inner.readState(block) })
		}
	}
	for _, c := range s.module.calls {
		s.visitCall(c)
	}
}

func (s *scope) noteConstants(file codeFile) {
	for _, w := range file.words {
		s.mention(w, s.home, s.dir)
	}
	if s.workspaceUse == "" && file.workspaceLine > 0 && !s.dormant {
		s.workspaceUse = fmt.Sprintf("%s:%d", file.path, file.workspaceLine)
	}
}

func (s *scope) visitCall(c locatedCall) {
	if c.computed != nil {
		source, known := hclsafe.Text(s.Value(c.computed))
		if !known {
			source = wildcard
		}
		if s.sources == nil {
			s.sources = map[callKey][]string{}
		}
		if key := (callKey{s.dir, c.name}); !slices.Contains(s.sources[key], source) {
			s.sources[key] = append(s.sources[key], source)
		}
		if known {
			c.source, c.computed = source, nil
		}
	}
	name, local := c.localPath(s.dir)
	if !local || c.computed != nil && c.source == "" {
		s.guessBelow(s.home)
	}
	if !local {
		return
	}
	callee, _, err := s.tree.resolve(name)
	switch {
	case err != nil:
	case c.computed != nil:
		for _, candidate := range s.tree.modulesWithin(callee) {
			if !s.visited[candidate] {
				s.call(candidate, c, true)
			}
		}
	case s.tree.dirs[callee] == nil:
	case !s.tree.dirs[callee].module(s.definition.Engine).dependsOnArguments:
		s.call(callee, c, s.dormant)
	default:
		called := false
		s.repeat(c.loops, func(inner *scope) {
			called = true
			inner.call(callee, c, s.dormant)
		})
		if !called {
			s.call(callee, c, true)
		}
	}
}

func (s *scope) call(dir string, c locatedCall, dormant bool) {
	for above := s; above != nil; above = above.caller {
		if above.dir == dir {
			return
		}
	}
	module := s.tree.dirs[dir].module(s.definition.Engine)
	(&scope{instance: &instance{survey: s.survey, dir: dir, module: module, caller: s, args: c.args, dormant: dormant}}).visit()
}

// visitSites evaluates the sites of a file. templates are those that lead to it.
func (s *scope) visitSites(sites []site, templates []string) {
	for _, found := range sites {
		s.repeat(found.loops, func(inner *scope) {
			if found.role < roleFile {
				inner.visitMention(found)
				return
			}
			for _, selected := range inner.selectionsOf(found) {
				s.note(selected)
				// In a further pass, to look into every template that a guess matches would take stacks times templates.
				if found.role == roleTemplate && found.detail != nil && (s.unknown == nil || selected.match == matchFile) {
					inner.visitTemplates(selected, found.detail, templates)
				}
			}
		})
	}
}

func (s *scope) visitTemplates(selected selection, variables expression, outer []string) {
	if !s.search(selected) {
		return
	}
	for _, entry := range s.tree.selected(selected) {
		file, err := s.tree.open(entry.Path)
		if s.steps++; err != nil || slices.Contains(outer, file.Path) || s.exhausted() {
			continue
		}
		r := request{file, templateText}
		if template := s.blobs[r.key()]; template == nil {
			s.unseen = append(s.unseen, r)
		} else if len(template.sites) > 0 {
			inner := &scope{s.instance, hclsafe.TemplateBindings(s.Value(variables), hclsafe.Origin{In: s, Expr: variables})}
			inner.visitSites(template.sites, append(slices.Clip(outer), file.Path))
		}
	}
}

// contentOf gives a file's text, where that is small enough to compute with.
func (s *survey) contentOf(file git.File) cty.Value {
	const maxContent = 256 << 10
	if file.Size <= maxContent {
		if content := s.blob(request{file, plainText}); content != nil {
			return cty.StringVal(content.text)
		}
	}
	return cty.DynamicVal
}
