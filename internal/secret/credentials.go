package secret

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
)

// minToken is the length from which a user's name, or a parameter called "key", is taken for a token.
const minToken = 20

var (
	secretName = regexp.MustCompile(`(?i)token|secret|passw|passphrase|credential|conn(ection)?_str|(api|access|private|ssh|account)key|_key(_|$)|(^|_)(pass|pat|auth|authorization|dsn|sas)(_|$)|_pwd$|^TF_ENCRYPTION$`)
	// pointerName is for a setting that says where a secret is.
	pointerName = regexp.MustCompile(`(?i)_(file|path|dir|sock|name|prefix|suffix|arn)$|^GOOGLE_APPLICATION_CREDENTIALS$`)
	// Documents and URLs have more names for a secret than an environment has, and more for what only concerns one.
	otherSecretName = regexp.MustCompile(`(?i)^(pw|pwd|sig|jwt)$|(^|_)(pin|signature)$`)
	aboutSecretName = regexp.MustCompile(`(?i)(uri|url|type|endpoint|process|source|provider|helpers?|store|expiry|expiration|expires_?(at|on|in)|name|ref|length|mode|method|version)$|public|kms|^(always|basic)_auth$`)

	// The user's part of a URL ends at the last @ before the host. People leave a password's slashes unescaped.
	userInfo  = regexp.MustCompile(`^(?:[^/?#]*|[^/?#:]*:\d*[^\d/?#@][^@]*)@`)
	parameter = regexp.MustCompile(`(?:[?&;#]|\\u0026)([\w.-]+)=([^&#\\]+)`)
	// A module's source and MySQL's addresses can do without a scheme.
	bareUserInfo = regexp.MustCompile(`(?:^|=|::)(?:[\w.-]+:([^@/:]+)|([\w-]{20,}))@(?:[\w-]+(?:\.[\w-]+)+(?::\d+)?/|tcp\()`)

	setting    = regexp.MustCompile(`([\w.-]+)["']?[ \t]*[=:][ \t]*`)
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(.*?)-----END`)
	quotedText = regexp.MustCompile(`^(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*')`)
)

// IsSecretName reports whether a variable or a setting of that name is likely to hold a secret.
func IsSecretName(name string) bool {
	// The rest of a TF_TOKEN_ name is a host's, and can end in anything.
	return strings.HasPrefix(name, "TF_TOKEN_") || secretName.MatchString(name) && !pointerName.MatchString(name)
}

// namesValue is IsSecretName for the names in documents, URLs and command lines.
func namesValue(name string) bool {
	name = strings.ReplaceAll(name, "-", "_")
	return (IsSecretName(name) || otherSecretName.MatchString(name)) && !aboutSecretName.MatchString(name)
}

// Credentials returns those that a document in any of the usual formats holds: the values
// of settings that are named like a secret, the bodies of private keys, and those in URLs.
func Credentials(text string) []string {
	found := InURLs(text)
	for _, match := range privateKey.FindAllStringSubmatch(text, -1) {
		found = append(found, strings.TrimSpace(match[1]))
		found = append(found, strings.Fields(match[1])...)
	}
	for _, match := range setting.FindAllStringSubmatchIndex(text, -1) {
		if namesValue(text[match[2]:match[3]]) {
			found = append(found, settingValue(text[match[1]:]))
		}
	}
	kept := found[:0]
	for _, value := range found {
		if strings.ContainsFunc(value, isWordRune) && !strings.HasPrefix(value, "${") {
			kept = append(kept, value)
		}
	}
	return kept
}

// settingValue returns the value that text begins with.
func settingValue(text string) string {
	if quoted := quotedText.FindString(text); quoted != "" {
		value := unquoted(quoted)
		_ = json.Unmarshal([]byte(quoted), &value) // Other formats take it as it is written.
		return value
	}
	if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return ""
	}
	for _, scheme := range []string{"Bearer ", "Basic ", "bearer ", "basic ", "token "} {
		text = strings.TrimPrefix(text, scheme)
	}
	if end := strings.IndexAny(text, " \t\r\n;&\""); end >= 0 {
		text = text[:end]
	}
	return strings.TrimSuffix(text, ",")
}

// InURLs returns the credentials in the URLs in text, as written and decoded.
func InURLs(text string) []string {
	var found []string
	for _, s := range urlCredentials(text) {
		written := text[s.start:s.end]
		if written == Masked {
			continue
		}
		found = append(found, written)
		if decoded, err := url.PathUnescape(written); err == nil && decoded != written {
			found = append(found, decoded)
		}
	}
	return found
}

// urlCredentials looks only at the words that have an @ or a ? in them, which is fast.
func urlCredentials(text string) []span {
	const separators = " \t\r\n\"'`<>"
	var spans []span
	for done := 0; ; {
		at := strings.IndexAny(text[done:], "@?")
		if at < 0 {
			return spans
		}
		start := done + strings.LastIndexAny(text[done:done+at], separators) + 1
		if length := strings.IndexAny(text[start:], separators); length >= 0 {
			done = start + length
		} else {
			done = len(text)
		}
		word := text[start:done]
		for _, s := range append(inUserInfo(word), inQuery(word)...) {
			// A template only says where the credential comes from.
			if s.end > s.start && !strings.HasPrefix(word[s.start:], "${") {
				spans = append(spans, span{start + s.start, start + s.end})
			}
		}
	}
}

func inUserInfo(word string) []span {
	var spans []span
	if match := bareUserInfo.FindStringSubmatchIndex(word); match != nil {
		spans = append(spans, span{max(match[2], match[4]), max(match[3], match[5])})
	}
	parts := strings.Split(word, "://")
	start := 0
	for i := 1; i < len(parts); i++ {
		start += len(parts[i-1]) + len("://")
		info := strings.TrimSuffix(userInfo.FindString(parts[i]), "@")
		user, password, hasPassword := strings.Cut(info, ":")
		// With other schemes a name that stands alone is an account's or a bucket's.
		web := strings.HasSuffix(parts[i-1], "http") || strings.HasSuffix(parts[i-1], "https")
		if password == "x-oauth-basic" {
			password = ""
		}
		if web && (user != "git" && password == "" || len(user) >= minToken) {
			spans = append(spans, span{start, start + len(user)})
		}
		if hasPassword && password != "" {
			spans = append(spans, span{start + len(user) + 1, start + len(info)})
		}
	}
	return spans
}

func inQuery(word string) []span {
	var spans []span
	for _, match := range parameter.FindAllStringSubmatchIndex(word, -1) {
		name := word[match[2]:match[3]]
		// Prose goes on after a URL.
		value := strings.TrimRight(word[match[4]:match[5]], ".,:;)]")
		if namesValue(name) || (name == "key" || name == "code") && len(value) >= minToken && !strings.ContainsAny(value, "/.") {
			spans = append(spans, span{match[4], match[4] + len(value)})
		}
	}
	return spans
}
