package terragrunt

import (
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// workingBlock matches, in either syntax, the start of a block that gives a plan something to do.
var workingBlock = regexp.MustCompile(`(?m)^\s*(resource|data|module|output|import|removed)\s+[\w"{]|"(resource|data|module|output|import|removed)"\s*:`)

// findGeneratedCode reads the generate blocks. A relative source may start from any of dirs.
func (s *scope) findGeneratedCode(dirs []string) {
	generators := s.generators()
	for _, label := range sortedKeys(generators) {
		g := generators[label]
		if disabled, _ := truthOf(g.Value(g.attributes["disable"])); disabled || g.attributes["contents"] == nil {
			continue
		}
		as := nativeConfig
		if strings.HasSuffix(g.text(g.attributes["path"]), ".json") {
			as = jsonConfig
		}
		for _, code := range g.choices(g.attributes["contents"], maxChoices) {
			s.unit.GeneratesCode = s.unit.GeneratesCode || code == hole || workingBlock.MatchString(code)
			if !strings.Contains(code, "module") || !s.spend(len(code)/bytesPerParseStep) {
				continue
			}
			for _, module := range parse([]byte(code), as).root.all("module") {
				if expr := module.attributes["source"]; expr != nil {
					source, _ := hclsafe.Text(s.constant(expr))
					s.noteCall(source, dirs)
				}
			}
		}
	}
}

func (s *scope) noteCall(source string, dirs []string) {
	if !strings.HasPrefix(source, checkoutPath) && !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") {
		return
	}
	for _, dir := range dirs {
		if name, ok := locate(dir, source); ok && s.files.IsDir(name) {
			s.unit.Calls = append(s.unit.Calls, name)
		}
	}
}
