package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/textfile"
)

const localURL = "http://localhost:4141"

// remote says how a command reaches a running server.
type remote struct{ url, token, tokenFile string }

func (r *remote) bind(flags *pflag.FlagSet) {
	flags.StringVar(&r.url, "url", "", "`URL` of the server (default $SLUICE_URL, $SLUICE_PUBLIC_URL, or "+localURL+")")
	flags.StringVar(&r.token, "api-token", "", "its API token (default $SLUICE_API_TOKEN, or the one in $SLUICE_DATA_DIR)")
	flags.StringVar(&r.tokenFile, "api-token-file", "", "`file` that holds --api-token (default $SLUICE_API_TOKEN_FILE)")
}

func (r *remote) client() (api.Client, error) {
	variable := func(flag string) string { return os.Getenv(variableFor(flag)) }
	client := api.Client{URL: cmp.Or(r.url, variable("url"), variable("public-url"), localURL)}
	token, file := r.token, r.tokenFile
	if token == "" && file == "" {
		token, file = variable("api-token"), variable("api-token-file")
	}
	if token == "" {
		home, _ := os.UserHomeDir() // Without one, the file is not found.
		file = cmp.Or(file, filepath.Join(cmp.Or(variable("data-dir"), filepath.Join(home, ".sluice")), "admin-token"))
		text, err := textfile.Read(file)
		if errors.Is(err, fs.ErrNotExist) {
			return client, fmt.Errorf("there is no token in %s; give --api-token-file, or set SLUICE_API_TOKEN", file)
		} else if err != nil {
			return client, err
		}
		token = string(text)
	}
	client.Token = secret.Value(trimSaved(token))
	return client, nil
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printTable keeps the control characters of foreign text from the terminal.
func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(strings.Map(func(r rune) rune {
				if unicode.IsControl(r) {
					return unicode.ReplacementChar
				}
				return r
			}, cell), "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // Flush reports it.
	}
	return table.Flush()
}

func roughly(d time.Duration) string {
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}
