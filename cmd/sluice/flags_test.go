package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnUnknownFlagGetsANextStep(t *testing.T) {
	for line, want := range map[string]string{
		"serve --repo-alowlist x":     "unknown flag: --repo-alowlist; did you mean --repo-allowlist?",
		"stacks --changed main":       "unknown flag: --changed; did you mean --changed-since?",
		"files list --database-ulr=x": "unknown flag: --database-ulr; did you mean --database-url?",
		"stacks --frobnicate":         "unknown flag: --frobnicate; see sluice stacks --help",
		"plan -p app":                 "unknown shorthand flag: 'p' in -p; see sluice plan --help",
	} {
		root := newRootCommand()
		root.SetArgs(strings.Fields(line))
		if got := fmt.Sprint(root.ExecuteContext(t.Context())); got != want {
			t.Errorf("sluice %s: got %q, want %q", line, got, want)
		}
	}
}

func TestHelpNamesNoGoType(t *testing.T) {
	for _, command := range newRootCommand().Commands() {
		for line := range strings.Lines(command.Flags().FlagUsages()) {
			if words := strings.Fields(line); len(words) > 1 && strings.HasPrefix(words[1], "*") {
				t.Errorf("%s: %s", command.CommandPath(), line)
			}
		}
	}
}
