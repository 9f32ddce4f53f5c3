package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/impact"
)

func newStacksCommand() *cobra.Command {
	var asJSON bool
	var since string
	cmd := &cobra.Command{
		Use:   "stacks [DIR]",
		Short: "List the stacks of a repository, or those that a change affects",
		Long: `List the stacks in and below DIR as the server would find them.

The work tree is read as it is: uncommitted and untracked files count, and
git-ignored ones do not. Neither Terraform nor a network is needed.`,
		Example: "  sluice stacks\n  sluice stacks --changed-since origin/main --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := "."
			if len(args) > 0 {
				dir = args[0]
			}
			if since == "" && cmd.Flags().Changed("changed-since") {
				return errors.New("--changed-since needs a branch, tag or commit")
			}
			report, err := analyzeWorkTree(cmd.Context(), dir, since)
			if err != nil {
				return err
			}
			if asJSON {
				err = writeStacksJSON(cmd.OutOrStdout(), report.Stacks)
			} else {
				err = writeStacksTable(cmd.OutOrStdout(), report, since != "")
			}
			if err != nil {
				return err
			}
			return reportStackProblems(cmd.ErrOrStderr(), report)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().StringVar(&since, "changed-since", "", "list only the stacks affected since the merge base with `REF`")
	return cmd
}

func writeStacksJSON(w io.Writer, stacks []impact.Stack) error {
	type row struct {
		Name      string   `json:"name"`
		Dir       string   `json:"dir"`
		Workspace string   `json:"workspace"`
		DependsOn []string `json:"depends_on"`
		Because   []string `json:"because"`
		Removed   bool     `json:"removed"`
		Error     string   `json:"error,omitempty"`
	}
	rows := []row{}
	for _, s := range stacks {
		rows = append(rows, row{
			Name: s.Name, Dir: s.Dir, Workspace: s.Workspace, Removed: s.Removed, Error: s.Error,
			DependsOn: append([]string{}, s.DependsOn...),
			Because:   append([]string{}, s.Because...),
		})
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(rows)
}

func writeStacksTable(w io.Writer, report *impact.Report, changesOnly bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	switch {
	case len(report.Stacks) == 0 && changesOnly:
		fmt.Fprintln(table, "No stack is affected.")
	case len(report.Stacks) == 0:
		fmt.Fprintln(table, "No stacks found. A stack is a directory of .tf or .tofu files that is not a module.")
	case changesOnly:
		fmt.Fprintln(table, "NAME\tDIR\tWORKSPACE\tENGINE\tBECAUSE")
	default:
		fmt.Fprintln(table, "NAME\tDIR\tWORKSPACE\tENGINE")
	}
	for _, s := range report.Stacks {
		name := oneLine(s.Name)
		if s.Removed {
			name += " (removed)"
		}
		cells := []string{name, oneLine(s.Dir), oneLine(s.Workspace), strings.TrimSpace(string(s.Engine) + " " + s.Version)}
		if changesOnly {
			cells = append(cells, firstPaths(s.Because))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if len(report.Unclaimed) > 0 {
		fmt.Fprintf(table, "\nChanged, but no stack's input: %s\n", firstPaths(report.Unclaimed))
	}
	return table.Flush()
}

func reportStackProblems(w io.Writer, report *impact.Report) error {
	for _, warning := range report.Warnings {
		fmt.Fprintf(w, "warning: %s\n", oneLine(warning))
	}
	failed := 0
	for _, s := range report.Stacks {
		for _, warning := range s.Warnings {
			fmt.Fprintf(w, "warning: %s: %s\n", oneLine(s.Name), oneLine(warning))
		}
		// Deleting a broken stack is one way to mend it.
		if s.Error != "" && !s.Removed {
			fmt.Fprintf(w, "error: %s: %s\n", oneLine(s.Name), oneLine(s.Error))
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d stacks cannot be planned", failed, len(report.Stacks))
	}
	return nil
}

func firstPaths(paths []string) string {
	const shown = 3
	var words []string
	for _, path := range paths[:min(shown, len(paths))] {
		words = append(words, oneLine(path))
	}
	if len(paths) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(paths)-shown)
	}
	return strings.Join(words, ", ")
}

// oneLine keeps an odd file name from breaking the table or steering the terminal.
func oneLine(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
