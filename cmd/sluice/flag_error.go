package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
