package main

import (
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/executor"
)

func newSuperviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "supervise RUN_DIR",
		Short:  "Carry out one run for the server",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return executor.Supervise(cmd.Context(), args[0])
		},
	}
}
