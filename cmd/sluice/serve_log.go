package main

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/sluice/sluice/internal/secret"
)

// logFormat is the value of --log-format.
type logFormat string

const (
	textLog logFormat = "text"
	jsonLog logFormat = "json"
)

func (f *logFormat) UnmarshalText(text []byte) error {
	if *f = logFormat(text); *f != textLog && *f != jsonLog {
		return fmt.Errorf("%q is no log format; use %s or %s", text, textLog, jsonLog)
	}
	return nil
}

func (f logFormat) MarshalText() ([]byte, error) { return []byte(f), nil }

func (o *serveOptions) logger(to io.Writer) *slog.Logger {
	var secrets []string
	for _, value := range o.secretValues() {
		secrets = append(secrets, value.Reveal())
	}
	masker := new(secret.Masker).With(secrets...)
	options := &slog.HandlerOptions{Level: o.LogLevel, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if err, isError := attr.Value.Any().(error); isError {
			return slog.String(attr.Key, masker.Mask(err.Error()))
		}
		if attr.Value.Kind() == slog.KindString {
			return slog.String(attr.Key, masker.Mask(attr.Value.String()))
		}
		return attr
	}}
	if o.LogFormat == jsonLog {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
