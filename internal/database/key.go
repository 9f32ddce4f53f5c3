package database

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/sluice/sluice/internal/secret"
)

// Key is the encryption key of an installation.
type Key [32]byte

// ParseKey reads the value of --encryption-key.
func ParseKey(text secret.Value) (Key, error) {
	raw, err := base64.StdEncoding.DecodeString(text.Reveal())
	if err != nil || len(raw) != len(Key{}) {
		return Key{}, errors.New("--encryption-key must be 32 bytes in base64; make one with: openssl rand -base64 32")
	}
	return Key(raw), nil
}

func (Key) String() string { return secret.Masked }

// GoString implements fmt.GoStringer.
func (Key) GoString() string { return secret.Masked }

// Format covers the verbs that would print the numbers.
func (Key) Format(out fmt.State, _ rune) { _, _ = io.WriteString(out, secret.Masked) }

// LogValue implements slog.LogValuer.
func (Key) LogValue() slog.Value { return slog.StringValue(secret.Masked) }

// MarshalText covers a Key within a struct that is logged as JSON.
func (Key) MarshalText() ([]byte, error) { return []byte(secret.Masked), nil }

// checkValue tells keys apart, and gives none away.
func (k Key) checkValue() []byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte("sluice key check"))
	return mac.Sum(nil)
}
