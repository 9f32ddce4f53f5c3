package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/api"
)

func newLocksCommand() *cobra.Command {
	var server remote
	var asJSON bool
	command := &cobra.Command{
		Use:   "locks",
		Short: "List a running server's locks",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := server.client()
			if err != nil {
				return err
			}
			locks, err := api.Get[api.Page[api.Lock]](command.Context(), client, "/locks", nil)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), locks)
			}
			return printLocks(command.OutOrStdout(), locks.Items)
		},
	}
	server.bind(command.Flags())
	command.Flags().BoolVar(&asJSON, "json", false, "print what /api/v1/locks gives")
	return command
}

func printLocks(out io.Writer, locks []api.Lock) error {
	if len(locks) == 0 {
		_, err := fmt.Fprintln(out, "No lock is held.")
		return err
	}
	rows := [][]string{{"STACK", "HOLDER", "AGE", "STATUS", "QUEUE"}}
	for _, lock := range locks {
		status := "not applied"
		switch {
		case lock.Interrupted:
			status = "interrupted"
		case lock.Apply != "":
			status = "applying"
		case lock.Applied:
			status = "applied"
		}
		var queue []string
		for _, claim := range lock.Queue {
			queue = append(queue, strings.TrimPrefix(claim.Pull.String(), lock.Holder.Pull.Repo))
		}
		rows = append(rows, []string{lock.Holder.Stack, lock.Holder.Pull.String(), roughly(time.Since(lock.Holder.Since)), status, strings.Join(queue, " ")})
	}
	return printTable(out, rows)
}
