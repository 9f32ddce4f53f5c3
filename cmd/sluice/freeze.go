package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/api"
)

func newFreezeCommand() *cobra.Command {
	return freezing(&cobra.Command{Use: "freeze [REASON]", Short: "Keep all applies from starting"}, true,
		"Applies are frozen. Those that are running go on.")
}

func newUnfreezeCommand() *cobra.Command {
	return freezing(&cobra.Command{Use: "unfreeze", Short: "Let applies start again", Args: cobra.NoArgs}, false, "Applies can start again.")
}

func freezing(command *cobra.Command, frozen bool, done string) *cobra.Command {
	var server remote
	server.bind(command.Flags())
	command.RunE = func(command *cobra.Command, reason []string) error {
		client, err := server.client()
		if err != nil {
			return err
		}
		order := api.FreezeOrder{Frozen: &frozen, Reason: strings.Join(reason, " ")}
		if _, err := api.Send[api.Freeze](command.Context(), client, http.MethodPut, "/freeze", order); err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), done)
		return err
	}
	return command
}
