package atlantis

import (
	"regexp"
	"strings"
)

const secretWord = `(?i:token|secret|password|passwd|(?:api|access|secret|private)[_-]?key)`

var (
	secretName = regexp.MustCompile(secretWord + `$|^TF_TOKEN_`)
	// secretSetting is NAME=value, with a value that is spelled out.
	secretSetting = regexp.MustCompile(`([\w-]*` + secretWord + `|TF_TOKEN_\w+)=(?:"[^"$` + "`" + `]+"|'[^']+'|[^\s"'$;&|)` + "`" + `]+)`)
	secretInText  = regexp.MustCompile(`(://[^/\s:@]+:)[^/\s@$]+(@)|((?i:bearer) )[\w.~+/=-]{8,}()`)
)

// withoutSecrets puts a variable where a command spells out what looks like a secret.
func (f *findings) withoutSecrets(line int, command string) string {
	command = secretSetting.ReplaceAllStringFunc(command, func(setting string) string {
		key, _, _ := strings.Cut(setting, "=")
		name := strings.ReplaceAll(strings.TrimLeft(key, "-"), "-", "_")
		f.leaveOutSecret(line, name)
		return key + "=${" + name + "}"
	})
	if secretInText.MatchString(command) {
		f.leaveOutSecret(line, "MIGRATED_SECRET")
	}
	return secretInText.ReplaceAllString(command, "${1}${3}$${MIGRATED_SECRET}${2}")
}

func (f *findings) leaveOutSecret(line int, variable string) {
	f.add(Dropped, line, "a value on line %d looks like a secret and is not written; set %s in the server's environment", line, variable)
}
