package gitlab

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
)

// A signed delivery is refused after this long, so that it cannot be replayed.
const signatureLife = 5 * time.Minute

// verifier checks that a webhook comes from GitLab.
type verifier func(header http.Header, body []byte) error

func newVerifier(webhookSecret secret.Value) (verifier, error) {
	if webhookSecret == "" {
		return nil, errors.New("a webhook secret is required")
	}
	encoded, signs := strings.CutPrefix(webhookSecret.Reveal(), "whsec_")
	if !signs {
		return func(header http.Header, _ []byte) error { return verifyToken(webhookSecret, header) }, nil
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) == 0 {
		return nil, errors.New("a webhook secret that starts with whsec_ is a signing token, and must go on in base64")
	}
	return func(header http.Header, body []byte) error { return verifySignature(key, header, body) }, nil
}

// verifyToken compares digests, so that not even the secret's length shows in the timing.
func verifyToken(token secret.Value, header http.Header) error {
	want, got := sha256.Sum256([]byte(token.Reveal())), sha256.Sum256([]byte(header.Get("X-Gitlab-Token")))
	if !hmac.Equal(want[:], got[:]) {
		return vcs.ErrSignature
	}
	return nil
}

func verifySignature(key []byte, header http.Header, body []byte) error {
	stamp := header.Get("Webhook-Timestamp")
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(header.Get("Webhook-Id") + "." + stamp + "."))
	mac.Write(body)
	want := []byte("v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	for signature := range strings.FieldsSeq(header.Get("Webhook-Signature")) {
		if !hmac.Equal(want, []byte(signature)) {
			continue
		}
		seconds, err := strconv.ParseInt(stamp, 10, 64)
		if err != nil || time.Since(time.Unix(seconds, 0)).Abs() > signatureLife {
			return fmt.Errorf("%w: its timestamp is more than %s from this machine's clock", vcs.ErrSignature, signatureLife)
		}
		return nil
	}
	return vcs.ErrSignature
}
