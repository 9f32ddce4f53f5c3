package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stampedVersion is set by a release's build, with -ldflags "-X main.stampedVersion=v1.2.3".
var stampedVersion string

// version falls back on what Go has noted: the module's version, or one made from the commit.
func version() string {
	if stampedVersion != "" {
		return stampedVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "sluice", version())
			return err
		},
	}
}

// addVersionFlag is Cobra's own, less the -v that it would take for good.
func addVersionFlag(root *cobra.Command) {
	root.Version = version()
	root.SetVersionTemplate("sluice {{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
}
