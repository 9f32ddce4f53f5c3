package stack

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	credentialParameter = regexp.MustCompile(`(?i)token|secret|passw|credential|signature|^(sig|auth|user(name)?|api_?key|access_?key)$|^x-amz-`)
	connectionKeyword   = regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(\S*))`)
)

// hostOf returns the host and any unusual port of a URL or a bare host.
func hostOf(address string) string {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	usualPort := ":443"
	if parsed.Scheme == "http" {
		usualPort = ":80"
	}
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(parsed.Host), usualPort), ".")
}

// withoutCredentials spells a URL by its host and path. The query can locate a
// state but can also hold a credential under any name, so it becomes a hash.
func withoutCredentials(address string) (string, bool) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return "", false
	}
	place := hostOf(address) + path.Join("/", parsed.Path)
	query := parsed.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return credentialParameter.MatchString(name) })
	if len(query) > 0 {
		sum := sha256.Sum256([]byte(query.Encode()))
		place += fmt.Sprintf("?%x", sum[:8])
	}
	return place, true
}

// connection adds the keywords of the pg backend's conn_str to its settings,
// where host, port, dbname and user can stand for libpq's defaults.
func connection(b Backend) Backend {
	server := Backend{Settings: slices.Clone(b.Settings)}
	set := func(name, value string) {
		if value != "" {
			server.Settings = append(server.Settings, Setting{Name: name, Value: value})
		}
	}
	text := b.Get("conn_str")
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		for _, match := range connectionKeyword.FindAllStringSubmatch(text, -1) {
			set(match[1], match[2]+match[3])
		}
		return server
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return Backend{}
	}
	set("host", parsed.Hostname())
	set("port", parsed.Port())
	set("user", parsed.User.Username())
	set("dbname", strings.TrimPrefix(parsed.Path, "/"))
	for name, values := range parsed.Query() {
		set(name, values[0])
	}
	return server
}
