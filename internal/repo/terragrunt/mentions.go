package terragrunt

import (
	"strings"
)

// traceMentions claims the paths in the strings that reach Terraform or a hook.
// Terraform runs in a copy of the module with the unit's files on top, so a
// relative path may start from either.
func (s *scope) traceMentions(dirs []string) {
	inValue := func(text string) { s.claimMentions(text, false, dirs...) }
	s.eachText(s.doc.root.attributes["inputs"], inValue)
	s.eachText(s.doc.root.attributes["generate"], inValue)
	for _, generate := range s.doc.root.all("generate") {
		s.eachText(generate.attributes["contents"], inValue)
	}
	for _, terraform := range s.doc.root.all("terraform") {
		for _, hook := range terraform.all("before_hook", "after_hook", "error_hook") {
			s.traceHook(hook, dirs)
		}
		for _, extra := range terraform.all("extra_arguments") {
			s.eachText(extra.attributes["env_vars"], inValue)
			s.traceArguments(extra, dirs)
		}
	}
}

func (s *scope) traceHook(hook *block, dirs []string) {
	var workingDirs []string
	certain := true
	s.eachText(hook.attributes["working_dir"], func(given string) {
		s.claimMentions(given, false, dirs...)
		if dir, ok := locate(s.dir, given); ok && !hasHole(given) {
			workingDirs = append(workingDirs, dir)
		} else {
			certain = false
		}
	})
	if !certain || workingDirs == nil {
		workingDirs = append(workingDirs, dirs...)
	}
	s.eachText(hook.attributes["execute"], func(text string) { s.claimMentions(text, true, workingDirs...) })
}

func (s *scope) traceArguments(extra *block, dirs []string) {
	claimVarFile := func(expr expression, given string, optional bool) {
		at := site{line: lineOf(expr), subject: "the path of a var file"}
		for _, dir := range dirs {
			if _, ok := locate(dir, given); ok || hasHole(given) {
				s.claimPath(at, dir, given)
			} else if !optional && dir == s.dir {
				s.complain(at, errEscapes)
			}
		}
	}
	for _, name := range []string{"required_var_files", "optional_var_files"} {
		expr := extra.attributes[name]
		s.eachItem(expr, func(given string) { claimVarFile(expr, given, name == "optional_var_files") })
	}
	arguments, previous := extra.attributes["arguments"], ""
	s.eachItem(arguments, func(argument string) {
		flag, value, _ := strings.Cut(argument, "=")
		switch {
		case isVarFileFlag(previous):
			claimVarFile(arguments, argument, false)
		case isVarFileFlag(flag) && value != "":
			claimVarFile(arguments, value, false)
		default:
			s.claimMentions(argument, true, dirs...)
		}
		previous = argument
	})
}

func isVarFileFlag(text string) bool { return text == "-var-file" || text == "--var-file" }

// claimMentions claims the words of a text that look like paths. In a command,
// so does any word that names a file.
func (s *scope) claimMentions(text string, isCommand bool, dirs ...string) {
	if !isCommand && !strings.Contains(text, "/") {
		return
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`=,;:|&<>()", r) })
	if len(words) > 1 && !strings.Contains(text, "\n") {
		// The whole may be a path with spaces.
		if name, ok := locate(s.dir, text); ok && s.isFile(name) {
			s.claim(name)
		}
	}
	for _, word := range words {
		word = strings.Replace(word, "${path.module}/", "./", 1)
		looksLikePath := strings.HasPrefix(word, checkoutPath) || strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") ||
			isCommand && hasHole(word) && strings.Contains(word, "/")
		if !looksLikePath && !isCommand || !s.spend(1) {
			continue
		}
		word = strings.ReplaceAll(word, "*", hole)
		for _, dir := range dirs {
			name, ok := locate(dir, word)
			switch {
			case !ok:
			case !looksLikePath:
				if s.isFile(name) {
					s.claim(name)
				}
			case hasHole(name):
				if glob, ok := globOf(dir, word); ok {
					s.globs[glob] = struct{}{}
				}
			// A directory above the unit, such as the root, is a place to start from and not something that is read.
			case !contains(name, s.unitDir):
				s.claim(name)
			}
		}
	}
}
