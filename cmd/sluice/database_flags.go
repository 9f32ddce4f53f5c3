package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/textfile"
)

// databaseFlags lead a command to the shared database.
type databaseFlags struct{ url, key secretFlag }

func (d *databaseFlags) bind(flags *pflag.FlagSet) {
	d.url.bind(flags, "database-url", "`URL` of PostgreSQL, like postgres://user:password@host:5432/sluice")
	d.key.bind(flags, "encryption-key", "`key` of the database's files: 32 bytes in base64")
}

func (d *databaseFlags) open(ctx context.Context) (*database.DB, error) {
	url, err := d.url.read()
	if err != nil {
		return nil, err
	}
	text, err := d.key.read()
	if err != nil {
		return nil, err
	}
	key, err := database.ParseKey(text)
	if err != nil {
		return nil, err
	}
	return database.Open(ctx, url, key)
}

// secretFlag is a required secret, given as it is or in a file.
type secretFlag struct{ name, value, file string }

func (s *secretFlag) bind(flags *pflag.FlagSet, name, usage string) {
	s.name = name
	flags.StringVar(&s.value, name, "", usage+" (or "+variableFor(name)+")")
	flags.StringVar(&s.file, name+"-file", "", "`file` that holds --"+name)
}

// read lets either flag override both variables.
func (s *secretFlag) read() (secret.Value, error) {
	value, file := s.value, s.file
	if value == "" && file == "" {
		value, file = os.Getenv(variableFor(s.name)), os.Getenv(variableFor(s.name+"-file"))
	}
	switch {
	case value == "" && file == "":
		return "", fmt.Errorf("give --%s or --%[1]s-file, or set %s", s.name, variableFor(s.name))
	case value != "" && file != "":
		return "", fmt.Errorf("give --%s or --%[1]s-file, not both", s.name)
	case file != "":
		raw, err := textfile.Read(file)
		if err != nil {
			return "", fmt.Errorf("--%s-file: %w", s.name, err)
		}
		value = string(raw)
	}
	if value = trimSaved(value); value == "" {
		return "", fmt.Errorf("--%s, or its file, is empty", s.name)
	}
	return secret.Value(value), nil
}
