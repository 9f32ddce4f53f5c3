package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/api"
)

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
