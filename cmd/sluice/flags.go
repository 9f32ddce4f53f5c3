package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/suggest"
)

// adviseOnFlag adds the next step to the refusal of an unknown flag.
func adviseOnFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	typed := unknown.GetSpecifiedName()
	if near := suggest.Near(typed, names, 1); len(near) > 0 && len(typed) > 2 {
		return fmt.Errorf("%w; did you mean --%s?", err, near[0])
	}
	return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
}

const day = 24 * time.Hour

// period is a length of time that can be written in days, as in 30d.
type period time.Duration

func (p *period) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(string(text))
	if number, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days uint64
		// Sixteen bits of days do not overflow a Duration.
		days, err = strconv.ParseUint(number, 10, 16)
		length = time.Duration(days) * day
	}
	if err != nil || length < 0 {
		return fmt.Errorf("%q is no length of time such as 30d or 12h", text)
	}
	*p = period(length)
	return nil
}

func (p period) MarshalText() ([]byte, error) {
	if length := time.Duration(p); length%day != 0 {
		return []byte(length.String()), nil
	}
	return fmt.Appendf(nil, "%dd", time.Duration(p)/day), nil
}

// size is a number of bytes, written as in 500MB or 2GiB.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is no size such as 500MB or 2GiB", text)
	}
	*s = size(bytes)
	return nil
}

// MarshalText never rounds, since a flag's value is read back from its text.
func (s size) MarshalText() ([]byte, error) {
	if s > 0 && s%1e9 == 0 {
		return fmt.Appendf(nil, "%dGB", s/1e9), nil
	}
	return fmt.Append(nil, int64(s)), nil
}

// completeValues has shells offer the values of the flags that have only a few. Cobra does the rest.
func completeValues(root *cobra.Command) {
	choices := map[string][]string{
		"on-stop":    {drain, detach},
		"log-level":  {"debug", "info", "warn", "error"},
		"log-format": {string(textLog), string(jsonLog)},
		"state":      api.RunStates,
		"graph":      slices.Sorted(maps.Keys(graphSyntaxes)),
	}
	// Each call fails for a command that lacks the flag.
	for _, command := range root.Commands() {
		for flag, values := range choices {
			_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
		}
		_ = command.MarkFlagDirname("data-dir")
	}
}
