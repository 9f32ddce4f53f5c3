package database

import (
	"encoding/base64"
	"errors"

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
