// Package secret keeps secrets out of text: by type, and by masking.
package secret

import "log/slog"

// Masked stands in for a secret.
const Masked = "***"

// Value is a secret that prints, logs and marshals as Masked.
type Value string

// Reveal returns the secret itself.
func (v Value) Reveal() string { return string(v) }

func (Value) String() string { return Masked }

// GoString covers the %#v verb.
func (Value) GoString() string { return Masked }

// LogValue implements slog.LogValuer.
func (Value) LogValue() slog.Value { return slog.StringValue(Masked) }

// MarshalText covers JSON and YAML.
func (Value) MarshalText() ([]byte, error) { return []byte(Masked), nil }
