package main

import (
	"fmt"
	"io"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/api"
)

func newRunsCommand() *cobra.Command {
	var server remote
	var filter api.RunFilter
	var asJSON bool
	command := &cobra.Command{
		Use:   "runs",
		Short: "List a running server's runs, the newest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := server.client()
			if err != nil {
				return err
			}
			query := url.Values{
				"repo": {filter.Repo}, "stack": {filter.Stack}, "state": {filter.State}, "user": {filter.User},
				"before": {filter.Before}, "limit": {strconv.Itoa(filter.Limit)},
			}
			maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
			runs, err := api.Get[api.Page[api.RunSummary]](command.Context(), client, "/runs", query)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), runs)
			}
			return printRuns(command.OutOrStdout(), runs)
		},
	}
	flags := command.Flags()
	server.bind(flags)
	flags.StringVar(&filter.Repo, "repo", "", "only those of this `host/owner/name`")
	flags.StringVar(&filter.Stack, "stack", "", "only those of the stack with this `name`")
	flags.StringVar(&filter.State, "state", "", "only those that are "+strings.Join(api.RunStates, ", "))
	flags.StringVar(&filter.User, "user", "", "only those that this `login` asked for")
	flags.StringVar(&filter.Before, "before", "", "only those older than the run with this `id`")
	flags.IntVar(&filter.Limit, "limit", 20, "the most to list")
	flags.BoolVar(&asJSON, "json", false, "print what /api/v1/runs gives")
	return command
}

func printRuns(out io.Writer, runs api.Page[api.RunSummary]) error {
	if len(runs.Items) == 0 {
		_, err := fmt.Fprintln(out, "No run matches.")
		return err
	}
	rows := [][]string{{"RUN", "OP", "STACK", "PULL", "STATE", "USER", "AGE", "TOOK"}}
	for _, run := range runs.Items {
		var took string
		if !run.Started.IsZero() && !run.Ended.IsZero() {
			took = roughly(run.Ended.Sub(run.Started))
		}
		rows = append(rows, []string{run.ID, run.Op, run.Stack, run.Pull.String(), run.State, run.User, roughly(time.Since(run.Created)), took})
	}
	err := printTable(out, rows)
	if err == nil && runs.Next != "" {
		_, err = fmt.Fprintln(out, "For older ones, add --before", runs.Next)
	}
	return err
}
