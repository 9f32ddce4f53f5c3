package atlantis

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
)

type sluiceHooks struct {
	Prepare []sluiceHook `yaml:"prepare,omitempty"`
	Before  []sluiceHook `yaml:"before,omitempty"`
	After   []sluiceHook `yaml:"after,omitempty"`
}

type sluiceHook struct {
	Run       string   `yaml:"run"`
	Name      string   `yaml:"name,omitempty"`
	Shell     []string `yaml:"shell,omitempty"`
	On        []string `yaml:"on,omitempty"`
	MayFail   bool     `yaml:"may_fail,omitempty"`
	Generates []string `yaml:"generates,omitempty"`
}

var configGenerator = regexp.MustCompile(`(?i)atlantis\.ya?ml|atlantis[-_ ]config|(config|yaml)[-_ ]?gen|gen(erat\w+)?[-_ ](\w+[-_ ])?(atlantis|config|projects)`)

func (s *server) hooks(r rule) *sluiceHooks {
	if len(r.PreHooks)+len(r.PostHooks) == 0 {
		return nil
	}
	hooks := &sluiceHooks{}
	for _, source := range r.PreHooks {
		h, runs := s.hook(source)
		h.MayFail = !s.settings.isOn("fail-on-pre-workflow-hook-error")
		file := cmp.Or(r.ConfigFile.Value, Filename)
		switch {
		case !runs:
		case configGenerator.MatchString(h.Run+"\n"+h.Name) || strings.Contains(h.Run, file):
			// Without its config, a repository would be planned under other rules.
			h.On, h.MayFail, h.Generates = nil, false, []string{file}
			hooks.Prepare, s.generatesConfig = append(hooks.Prepare, h), true
			s.add(Note, source.Line, "pre_workflow_hooks: the hook on line %d looks like a config generator, so it is a prepare hook: "+
				"it runs once for a commit, must succeed, and only %s is kept of what it writes", source.Line, file)
		default:
			hooks.Before = append(hooks.Before, h)
			s.add(Note, source.Line, "pre_workflow_hooks: the hook on line %d is a before hook, whose files no plan sees; "+
				"if it writes any, move it to prepare and list them under generates", source.Line)
		}
	}
	for _, source := range r.PostHooks {
		if h, runs := s.hook(source); runs {
			h.MayFail = true
			hooks.After = append(hooks.After, h)
		}
	}
	return hooks
}

// hook also reports whether the hook is for a command that has hooks in Sluice.
func (s *server) hook(source config.Located[hook]) (h sluiceHook, runs bool) {
	keys := source.Value
	if strings.TrimSpace(keys.Run) == "" {
		s.fail(source.Line, "a hook needs run")
	}
	h = sluiceHook{Run: s.portable(source.Line, keys.Run), Name: keys.Description, Shell: keys.shell()}
	if strings.Contains(h.Run, "OUTPUT_STATUS_FILE") {
		h.Run = "export OUTPUT_STATUS_FILE=/dev/null; " + h.Run
		s.add(Dropped, source.Line, "a hook has no commit status of its own, so what it writes to OUTPUT_STATUS_FILE is dropped")
	}
	if keys.Commands == "" {
		return h, true
	}
	others := keys.Commands
	for _, command := range []string{"plan", "apply"} {
		if strings.Contains(keys.Commands, command) {
			h.On, others = append(h.On, command), strings.ReplaceAll(others, command, "")
		}
	}
	if strings.Trim(others, ", ") != "" {
		s.add(Dropped, source.Line, "commands: hooks run only for plan and apply, so the one on line %d misses its others", source.Line)
	}
	return h, h.On != nil
}
