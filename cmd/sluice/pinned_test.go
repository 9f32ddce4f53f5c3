package main

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/testing/golden"
)

func TestCommandsArePinned(t *testing.T) {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	golden.Pin(t, "commands", describeCommand(root))
}

var (
	variableInUsage = regexp.MustCompile(`SLUICE_\w+`)
	goType          = regexp.MustCompile(`^\*.*`)
)

func describeCommand(command *cobra.Command) []string {
	// Those that take the server's options ask for their variables. The others name theirs in the help.
	var asked []string
	if command.Flags().Lookup("listen") != nil {
		_ = new(serveOptions).load(command.Flags(), func(name string) string { asked = append(asked, name); return "" })
	}
	lines := []string{command.CommandPath()}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		words := []string{command.CommandPath(), "--" + flag.Name}
		if flag.Shorthand != "" {
			words = append(words, "-"+flag.Shorthand)
		}
		words = append(words, goType.ReplaceAllString(flag.Value.Type(), "string"))
		if flag.DefValue != "" {
			words = append(words, fmt.Sprintf("(%s)", flag.DefValue))
		}
		if slices.Contains(asked, variableFor(flag.Name)) {
			words = append(words, variableFor(flag.Name))
		} else {
			words = append(words, variableInUsage.FindAllString(flag.Usage, -1)...)
		}
		lines = append(lines, strings.Join(words, " "))
	})
	for _, below := range command.Commands() {
		below.LocalFlags() // This adds the inherited flags to Flags.
		lines = append(lines, describeCommand(below)...)
	}
	return lines
}

func TestTheServersConfigKeysArePinned(t *testing.T) {
	// Their insides are pinned with sluice.yaml.
	shared := reflect.TypeFor[struct{}]()
	shape := golden.Shape{Tag: "yaml", ReadAs: map[reflect.Type]reflect.Type{reflect.TypeFor[config.Workflows](): shared, reflect.TypeFor[config.Hooks](): shared}}
	golden.Pin(t, "config", shape.Keys("", reflect.TypeFor[serveOptions]()))
}

func TestEveryFlagOfTheServerIsAConfigKey(t *testing.T) {
	var keys []string
	for field := range reflect.TypeFor[serveOptions]().Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	for _, command := range []*cobra.Command{newServeCommand(), newWorkerCommand()} {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name != "config" && !slices.Contains(keys, flag.Name) {
				t.Errorf("the config file has no key for %s --%s", command.Name(), flag.Name)
			}
		})
	}
}
