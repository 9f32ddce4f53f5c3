// Package webhook holds the steps of reading a webhook that all forges share.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/textfit"
)

// VerifyHex checks a hexadecimal HMAC-SHA256 in constant time.
func VerifyHex(key secret.Value, signed []byte, signature string) error {
	mac := hmac.New(sha256.New, []byte(key.Reveal()))
	mac.Write(signed)
	given, err := hex.DecodeString(signature)
	if err != nil || !hmac.Equal(given, mac.Sum(nil)) {
		return vcs.ErrSignature
	}
	return nil
}

// Payload gives a webhook's JSON, which a hook set to send forms puts in a field.
// A broken form has an empty payload.
func Payload(header http.Header, body []byte) []byte {
	if kind, _, _ := mime.ParseMediaType(header.Get("Content-Type")); kind != "application/x-www-form-urlencoded" {
		return body
	}
	form, _ := url.ParseQuery(string(body))
	return []byte(form.Get("payload"))
}

// Decode reads a payload, or fails with vcs.ErrMalformed.
func Decode[T any](payload []byte) (T, error) {
	var decoded T
	if err := json.Unmarshal(payload, &decoded); err != nil {
		return decoded, fmt.Errorf("%w: %w", vcs.ErrMalformed, err)
	}
	return decoded, nil
}

// Ignore is the result for an event that Sluice has no use for.
func Ignore(reason string) (vcs.Event, error) {
	return vcs.Event{}, &vcs.IgnoredError{Reason: textfit.Line(reason, 100)}
}

var commitPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Checked passes an event whose parts are safe in URLs, file names and git's
// arguments. Only with nested may the owner hold slashes.
func Checked(event vcs.Event, nested bool) (vcs.Event, error) {
	path := event.Pull.Repo.Path
	slashes := strings.Count(path, "/")
	var flaw string
	switch {
	case !site.ValidPath(path) || slashes == 0 || slashes > 1 && !nested:
		flaw = fmt.Sprintf("%.100q is not a repository's path", path)
	case event.Pull.Number <= 0:
		flaw = "it names no pull request"
	case event.Head != "" && !commitPattern.MatchString(event.Head):
		flaw = fmt.Sprintf("%.100q is not a commit", event.Head)
	case event.Comment != nil && (event.Comment.ID <= 0 || event.Comment.Author == ""):
		flaw = "the comment has no id or no author"
	default:
		return event, nil
	}
	return vcs.Event{}, fmt.Errorf("%w: %s", vcs.ErrMalformed, flaw)
}
