package atlantis

import (
	"regexp"
	"strings"

	"github.com/google/shlex"
)

var (
	// forAShell finds an argument from the time when Atlantis pasted them into a
	// command line: one that is quoted whole or after "=", has escaped quotes, or
	// holds a flag and its value. The quotes of a["key"] or {a = "b"} are Terraform's.
	forAShell    = regexp.MustCompile(`^(?:[\w./-]+=){0,2}['"]|^[^\s{]*\\"|^-[\w-]+\s|^-[^\s{\[]+\s+-`)
	substitution = regexp.MustCompile("\\$\\(|`")
	quotedDollar = regexp.MustCompile(`'[^']*\$[^']*'|\\\$`)
)

// arguments gives extra_args as the engine is to get them.
func (f *findings) arguments(line int, given []string) (args []string) {
	for _, arg := range given {
		arg = f.portable(line, arg)
		if substitution.MatchString(arg) {
			f.add(Refused, line, "extra_args: no shell runs the command in an argument; have an env step put its output in a variable, and name that")
		}
		if !forAShell.MatchString(arg) {
			args = append(args, arg)
			continue
		}
		words, err := shlex.Split(arg)
		if err != nil || quotedDollar.MatchString(arg) {
			f.add(Refused, line, "extra_args: an argument has shell quotes that cannot be translated; write each argument as the engine is to get it")
		}
		f.add(Note, line, "extra_args: shell quotes and spaces are read as a shell would, and the engine gets the words")
		args = append(args, words...)
	}
	return args
}

var (
	// downloadedEngine is a binary in Atlantis's data directory, or in its image.
	downloadedEngine = regexp.MustCompile(`(?:(?:[\w./~-]|\$\{?\w+\}?)*(?:/\.?atlantis(?:-data)?|\$\{?ATLANTIS_DATA_DIR\}?)|/usr/local)/bin/((?:terraform|tofu)(?:\d[\w.-]*|\$\{?\w+\}?))`)
	atlantisPath     = regexp.MustCompile(`/home/atlantis\b|/atlantis-data\b|/\.atlantis/|ATLANTIS_DATA_DIR`)
	missingVariable  = regexp.MustCompile(`\$\{?(POLICYCHECKFILE|ATLANTIS_\w+)`)
)

// portable frees a command or value from Atlantis's own machine, as far as it can.
func (f *findings) portable(line int, command string) string {
	if f.hidesSecrets {
		command = f.withoutSecrets(line, command)
	}
	for _, match := range downloadedEngine.FindAllStringSubmatch(command, -1) {
		weight := Dropped
		if strings.Contains(match[1], "$") {
			weight = Note
		}
		f.add(weight, line, "%s is run as %s, which is on PATH where that is the stack's engine and version", match[0], match[1])
	}
	command = downloadedEngine.ReplaceAllString(command, "$1")
	if found := atlantisPath.FindString(command); found != "" {
		f.add(Dropped, line, "a path with %s belongs to Atlantis's machine; make sure that Sluice's has it", found)
	}
	for _, match := range missingVariable.FindAllStringSubmatch(command, -1) {
		if !isAlias(match[1]) {
			f.add(Dropped, line, "Sluice does not pass the variable %s on to commands", match[1])
		}
	}
	return command
}
