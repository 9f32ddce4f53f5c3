package atlantis

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const secretWord = `(?i:token|secret|password|passwd|(?:api|access|secret|private)[_-]?key)`

var (
	secretName = regexp.MustCompile(secretWord + `$|^TF_TOKEN_`)
	// secretSetting is NAME=value, with a value that is spelled out.
	secretSetting = regexp.MustCompile(`([\w-]*` + secretWord + `|TF_TOKEN_\w+)=(?:"[^"$` + "`" + `]+"|'[^']+'|[^\s"'$;&|)` + "`" + `]+)`)
	// secretsInText have the secret as their one group.
	secretsInText = []*regexp.Regexp{
		regexp.MustCompile(`://[^/\s:@]*:([^/\s@$]+)@`),
		regexp.MustCompile(`https?://([^/\s:@$"']+)(?::|:x-oauth-basic|:\$\{\w+\})?@`),
		regexp.MustCompile(`(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/webhookb2)/([\w/@-]+)`),
		regexp.MustCompile(`(?i:authorization:\s*(?:\w+ +)?)([\w.~+/=-]+)(?:["']|$)`),
		regexp.MustCompile(`(?i:bearer|authorization:\s*(?:token|basic)) +([\w.~+/=-]{8,})`),
		regexp.MustCompile(`(?:` + secretWord + `"?:(?: +"?|")|(?i:-token):)([\w.~+/=-]{6,})`),
		regexp.MustCompile(`\bcurl\b[^|;&\n]*\s(?:-u|--user)[ =]?["']?[^\s:"']*:([^\s"'$]+)`),
		regexp.MustCompile(`\b((?:gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{10,})`),
	}
)

func holdsSecret(value string) bool {
	return (&findings{}).withoutSecrets(0, value) != value
}

// withoutSecrets puts a variable where a command spells out what looks like a secret. It knows only common forms.
func (f *findings) withoutSecrets(line int, command string) string {
	command = secretSetting.ReplaceAllStringFunc(command, func(setting string) string {
		key, _, _ := strings.Cut(setting, "=")
		name := strings.ReplaceAll(strings.TrimLeft(key, "-"), "-", "_")
		f.leaveOutSecret(line, name)
		return key + "=${" + name + "}"
	})
	for _, form := range secretsInText {
		command = form.ReplaceAllStringFunc(command, func(text string) string {
			at := form.FindStringSubmatchIndex(text)
			// Beside a password of its own, this is a user's name.
			if secret := text[at[2]:at[3]]; strings.HasPrefix(text[at[3]:], ":$") && len(secret) < shortestToken {
				return text
			}
			name := f.variableFor(text[at[2]:at[3]])
			f.leaveOutSecret(line, name)
			return text[:at[2]] + "${" + name + "}" + text[at[3]:]
		})
	}
	return command
}

const shortestToken = 20

// variableFor gives each secret that has no name a variable of its own.
func (f *findings) variableFor(secret string) string {
	if !slices.Contains(f.secrets, secret) {
		f.secrets = append(f.secrets, secret)
	}
	return "MIGRATED_SECRET_" + strconv.Itoa(slices.Index(f.secrets, secret)+1)
}

func (f *findings) leaveOutSecret(line int, variable string) {
	f.add(Dropped, line, "a value on line %d looks like a secret and is not written; set %s in the server's environment, and keep it out of single quotes", line, variable)
}
