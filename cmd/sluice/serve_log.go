package main

import (
	"fmt"
	"io"
	"log/slog"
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
	options := &slog.HandlerOptions{Level: o.LogLevel}
	if o.LogFormat == jsonLog {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
