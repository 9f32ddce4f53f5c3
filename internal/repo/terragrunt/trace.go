package terragrunt

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sluice/sluice/internal/glob"
	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// terraformReaders start from the directory of the file that calls them, and
// terragruntReaders from Terragrunt's.
var (
	terraformReaders = []string{
		"file", "fileexists", "filebase64", "filebase64sha256", "filebase64sha512",
		"filemd5", "filesha1", "filesha256", "filesha512", "fileset", "templatefile",
	}
	terragruntReaders = []string{
		"find_in_parent_folders", "mark_as_read", "mark_glob_as_read", "read_terragrunt_config",
		"read_tfvars_file", "run_cmd", "sops_decrypt_file",
	}
)

func isTraced(function string) bool {
	return slices.Contains(terraformReaders, function) || slices.Contains(terragruntReaders, function)
}

func asCall(expr expression, function string) (*hclsyntax.FunctionCallExpr, bool) {
	c, ok := expr.(*hclsyntax.FunctionCallExpr)
	return c, ok && c.Name == function
}

// site is a place where a path is used.
type site struct {
	line    int
	subject string
	// guarded means that a bad path there may not fail the unit.
	guarded bool
}

func (s *scope) reportPath(at site, err error) {
	switch {
	case !at.guarded:
		s.fail(at.line, at.subject+" "+err.Error())
	case !errors.Is(err, errMissing):
		s.warn(at.line, at.subject+" "+err.Error())
	}
}

// claimPath claims a path, or a glob for it if a part is unknown.
func (s *scope) claimPath(at site, dir, given string) {
	if hasUnknown(given) {
		if glob, ok := globOf(dir, given); ok {
			s.globs[glob] = struct{}{}
		} else {
			s.unit.ReadsUnknown = true
		}
	} else if name, ok := locate(dir, given); !ok {
		s.reportPath(at, errEscapes)
	} else if given != "" {
		s.claim(name)
	}
}

// claimConfigs claims the configs that a path with unknown parts may be.
func (s *scope) claimConfigs(at site, given string) {
	s.claimPath(at, s.dir, given)
	s.unit.ReadsUnknown, s.unit.ReadsUnknownConfig = true, true
}

// trace claims what the file's calls read. It goes by the syntax, since
// evaluation skips a call as soon as something on the way to it is unknown.
func (s *scope) trace() {
	if !s.Enter() {
		return
	}
	defer s.Leave()
	for _, c := range s.doc.calls {
		if !s.spend(1) {
			return
		}
		s.repeat(c.loops, func(inner *scope) { inner.traceCall(c) })
	}
}

func (s *scope) traceCall(c call) {
	at := site{line: lineOf(c), subject: "the path given to " + c.Name, guarded: c.guarded}
	switch {
	case !isTraced(c.Name):
		s.globs["**"] = struct{}{}
		s.warn(at.line, "Sluice does not know this function, so every change plans this unit")
	case c.Name == "run_cmd":
		s.traceCommand(c)
	case c.Name == "find_in_parent_folders":
		s.traceSearch(at, c)
	case len(c.Args) == 0 || c.ExpandFinal:
		s.unit.ReadsUnknown = true
	case c.Name == "mark_glob_as_read":
		// A boundary may come first, and only limits what matches.
		for _, given := range s.choices(c.Args[len(c.Args)-1], maxChoices) {
			s.claimGlob(at, given)
		}
	default:
		if search, ok := asCall(c.Args[0], "find_in_parent_folders"); ok && s.searchFails(search) {
			// The search has a call of its own, which claims and reports.
			return
		}
		choices := s.choices(c.Args[0], maxChoices)
		at.guarded = at.guarded || len(choices) > 1
		for _, given := range choices {
			s.traceRead(at, c, given)
		}
	}
}

func (s *scope) traceRead(at site, c call, given string) {
	switch c.Name {
	case "read_terragrunt_config":
		s.traceConfig(at, given, len(c.Args) > 1)
	case "fileset":
		for _, pattern := range s.choices(c.Args[len(c.Args)-1], maxChoices) {
			s.claimPattern(at, s.home, given, pattern)
		}
	case "fileexists":
		if name, ok := locate(s.home, given); ok && !s.files.IsDir(name) || hasUnknown(given) {
			s.claimPath(at, s.home, given)
		}
	case "templatefile":
		s.claimPath(at, s.home, given)
		variables := c.Args[len(c.Args)-1]
		if inner, err := s.template(given, s.Value(variables), variables); err == nil {
			inner.trace()
		}
	default:
		if slices.Contains(terraformReaders, c.Name) {
			s.claimPath(at, s.home, given)
		} else {
			s.claimPath(at, s.dir, given)
		}
	}
}

func (s *scope) traceConfig(at site, given string, hasDefault bool) {
	if hasUnknown(given) {
		s.claimConfigs(at, given)
	} else if _, err := s.readConfig(given); err != nil && (!hasDefault || !errors.Is(err, errMissing)) {
		s.reportPath(at, err)
	}
}

// claimGlob is for mark_glob_as_read, in which "**" crosses directories even within a name.
func (s *scope) claimGlob(at site, given string) {
	literal := strings.LastIndexByte(given[:strings.IndexAny(given+"*", "*?[{")], '/') + 1
	if given == unknownText {
		s.unit.ReadsUnknown = true
		return
	}
	s.claimPattern(at, s.dir, given[:literal]+".", anyDepth.ReplaceAllString(given[literal:], "{*,*/**/*}$1"))
}

var anyDepth = regexp.MustCompile(`\*\*([^/*])`)

// claimPattern claims what a glob matches below a directory.
func (s *scope) claimPattern(at site, dir, given, pattern string) {
	start, ok := globOf(dir, given)
	switch {
	case !ok && hasUnknown(given):
		s.unit.ReadsUnknown = true
		return
	case !ok:
		s.reportPath(at, errEscapes)
		return
	case hasUnknown(pattern):
		known, _, _ := strings.Cut(pattern, unknownText)
		knownDir, _ := path.Split(known)
		pattern = knownDir + "**"
	}
	if glob := path.Join(start, pattern); glob == ".." || strings.HasPrefix(glob, "../") {
		s.reportPath(at, errEscapes)
	} else {
		s.globs[glob] = struct{}{}
	}
}

// traceCommand claims what a program is likely to read.
func (s *scope) traceCommand(c call) {
	for _, start := range []string{s.unitDir, s.dir} {
		for _, dir := range ancestors(start) {
			s.globs[path.Join(glob.Quote(dir), "*")] = struct{}{}
		}
	}
	for _, arg := range c.Args {
		s.eachText(arg, func(text string) { s.claimMentions(text, true, s.dir) })
	}
}

func (s *scope) traceSearch(at site, c call) {
	names := []string{""}
	if len(c.Args) > 0 {
		names = s.choices(c.Args[0], maxChoices)
	}
	for _, name := range names {
		if hasUnknown(name) {
			for _, dir := range ancestors(s.dir) {
				s.claimPath(at, dir, name)
			}
		} else if _, found := s.search(name); !found && len(c.Args) < 2 && len(names) == 1 && !c.guarded {
			s.fail(at.line, "find_in_parent_folders finds nothing in the repository")
		}
	}
}

func (s *scope) searchFails(c *hclsyntax.FunctionCallExpr) bool {
	name, known := "", len(c.Args) == 0
	if len(c.Args) == 1 {
		name, known = hclsafe.Text(s.Value(c.Args[0]))
	}
	if !known {
		return false
	}
	_, found := s.search(name)
	return !found
}

// search is find_in_parent_folders. It claims every place where it looks for a
// file, since one that is added there changes the result.
func (s *scope) search(wanted string) (string, bool) {
	for _, dir := range ancestors(s.dir) {
		name, ok := locate(dir, "./"+wanted)
		if wanted == "" {
			name = s.configIn(dir)
			s.claim(path.Join(dir, "terragrunt.hcl.json"))
		}
		if !ok || !s.spend(1) {
			break
		}
		// What is read in a directory is claimed where it is used.
		if name == ".git" || s.files.IsDir(name) {
			return name, true
		}
		if s.claim(name); s.isFile(name) {
			return name, true
		}
	}
	return "", false
}

// ancestors lists the directories above dir, the nearest first.
func ancestors(dir string) []string {
	var dirs []string
	for parent := path.Dir(dir); parent != dir; dir, parent = parent, path.Dir(parent) {
		dirs = append(dirs, parent)
	}
	return dirs
}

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
		if dir, ok := locate(s.dir, given); ok && !hasUnknown(given) {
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
			if _, ok := locate(dir, given); ok || hasUnknown(given) {
				s.claimPath(at, dir, given)
			} else if !optional && dir == s.dir {
				s.reportPath(at, errEscapes)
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
			isCommand && hasUnknown(word) && strings.Contains(word, "/")
		if !looksLikePath && !isCommand || !s.spend(1) {
			continue
		}
		word = strings.ReplaceAll(word, "*", unknownText)
		for _, dir := range dirs {
			name, ok := locate(dir, word)
			switch {
			case !ok:
			case !looksLikePath:
				if s.isFile(name) {
					s.claim(name)
				}
			case hasUnknown(name):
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
