// Package environment makes a run's environment and finds the secrets in it.
package environment

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// minSecretLength keeps words such as "true" and "prod" from being masked everywhere.
const minSecretLength = 6

var (
	namePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	secretName  = regexp.MustCompile(`(?i)token|secret|passw|passphrase|credential|conn(ection)?_str|(api|access|private)key|_key(_|$)|(^|_)(pass|pat|auth|authorization|dsn|sas)(_|$)|_pwd$|^TF_ENCRYPTION$`)
	// pointerName is for a variable that says where a secret is.
	pointerName = regexp.MustCompile(`(?i)_(file|path|dir|sock|name|prefix|suffix|arn)$|^GOOGLE_APPLICATION_CREDENTIALS$`)
)

// ValidName reports whether name can be set in an environment.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// Holds reports whether text contains one of the secrets, plainly or as in a URL.
func Holds(text string, secrets []string) bool {
	return slices.ContainsFunc(secrets, func(secret string) bool {
		secret = strings.TrimSpace(secret)
		return secret != "" && (strings.Contains(text, secret) || strings.Contains(text, url.QueryEscape(secret)))
	})
}

// Scrub gives what a run may inherit of the server's environment, and the names
// of the variables that are left out for their values.
func Scrub(environ, secrets []string) (kept, withheld []string) {
	// To os/exec, a nil environment means the whole of the server's.
	kept = []string{}
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); {
		case strings.HasPrefix(name, "SLUICE_"), strings.HasPrefix(name, "ATLANTIS_"):
		case Holds(value, secrets):
			withheld = append(withheld, name)
		default:
			kept = append(kept, entry)
		}
	}
	return kept, withheld
}

// Maskable reports whether a value is long enough to be masked wherever it occurs.
func Maskable(value string) bool { return len(strings.TrimSpace(value)) >= minSecretLength }

// SecretsOf gives what looks secret in a setting: its whole value, going by its
// name, and the password of a URL under any name.
func SecretsOf(name, value string) []string {
	var secrets []string
	// The rest of a TF_TOKEN_ name is a host's, and can end in anything.
	if strings.HasPrefix(name, "TF_TOKEN_") || secretName.MatchString(name) && !pointerName.MatchString(name) {
		secrets = append(secrets, value)
	}
	if address, err := url.Parse(value); err == nil {
		password, _ := address.User.Password()
		secrets = append(secrets, password)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return !Maskable(secret) })
}

// Secrets gives what looks secret in an environment.
func Secrets(environ []string) []string {
	var secrets []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		secrets = append(secrets, SecretsOf(name, value)...)
	}
	return secrets
}
