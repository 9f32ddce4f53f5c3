// Command sluice plans and applies Terraform and OpenTofu from pull requests.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if errors.Is(err, errChanges) {
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sluice",
		Short:         "Plan and apply Terraform and OpenTofu from pull requests",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newWorkerCommand(), newDemoCommand(), newStacksCommand(), newPlanCommand(), newVersionCommand(), newSuperviseCommand())
	root.AddCommand(newLocksCommand(), newRunsCommand(), newFreezeCommand(), newUnfreezeCommand())
	root.AddCommand(newBackupCommand(), newDoctorCommand(), newMigrateCommand(), newFilesCommand(), newMigrateStoreCommand())
	root.SetFlagErrorFunc(adviseOnFlag)
	addVersionFlag(root)
	completeValues(root)
	return root
}
