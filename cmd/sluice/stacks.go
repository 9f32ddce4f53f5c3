package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/impact"
)

const noneAffected = "No stack is affected."

func newStacksCommand() *cobra.Command {
	var asJSON bool
	var since, graph string
	cmd := &cobra.Command{
		Use:   "stacks [DIR]",
		Short: "List the stacks of a repository, or those that a change affects",
		Long: `List the stacks in and below DIR as the server would find them.

The work tree is read as it is: uncommitted and untracked files count, and
git-ignored ones do not. Neither Terraform nor a network is needed.`,
		Example: "  sluice stacks\n  sluice stacks --changed-since origin/main --json\n  sluice stacks --graph=dot",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := "."
			if len(args) > 0 {
				dir = args[0]
			}
			syntax, drawsGraph := graphSyntaxes[graph]
			switch {
			case since == "" && cmd.Flags().Changed("changed-since"):
				return errNoRevision
			case !drawsGraph && cmd.Flags().Changed("graph"):
				return fmt.Errorf("--graph: %q is not a format; use mermaid or dot", graph)
			case drawsGraph && asJSON:
				return errors.New("--graph cannot be combined with --json")
			}
			tree, err := analyzeWorkTree(cmd.Context(), dir, since)
			if _, isFormat := graphSyntaxes[dir]; drawsGraph && isFormat && errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("there is no directory %s; for the format, write --graph=%[1]s", dir)
			} else if err != nil {
				return err
			}
			report := &tree.report
			report.Stacks, _ = tree.selection()
			switch {
			case asJSON:
				err = writeStacksJSON(cmd.OutOrStdout(), report.Stacks)
			case drawsGraph:
				_, err = io.WriteString(cmd.OutOrStdout(), syntax.draw(report.Stacks))
			default:
				err = writeStacksTable(cmd.OutOrStdout(), report, tree.changesOnly)
			}
			if err != nil {
				return err
			}
			return reportStackProblems(cmd.ErrOrStderr(), report)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().StringVar(&since, "changed-since", "", "list only the stacks affected since the merge base with `REF`")
	cmd.Flags().StringVar(&graph, "graph", "", "print the dependencies in a `FORMAT`: mermaid or dot")
	cmd.Flags().Lookup("graph").NoOptDefVal = "mermaid"
	return cmd
}

func writeStacksJSON(w io.Writer, stacks []impact.Stack) error {
	type row struct {
		Name      string   `json:"name"`
		Dir       string   `json:"dir"`
		Workspace string   `json:"workspace"`
		DependsOn []string `json:"depends_on"`
		Because   []string `json:"because"`
		Workflow  string   `json:"workflow,omitempty"`
		Removed   bool     `json:"removed"`
		Excluded  []string `json:"excluded,omitempty"`
		Error     string   `json:"error,omitempty"`
	}
	rows := []row{}
	for _, s := range stacks {
		rows = append(rows, row{
			Name: s.Name, Dir: s.Dir, Workspace: s.Workspace, Removed: s.Removed, Error: s.Error, Excluded: excludedActions(s),
			DependsOn: append([]string{}, s.DependsOn...),
			Because:   append([]string{}, s.Because...),
		})
		if s.Workflow != nil {
			rows[len(rows)-1].Workflow = s.Workflow.Name
		}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(rows)
}

func writeStacksTable(w io.Writer, report *impact.Report, changesOnly bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	hasDependencies := slices.ContainsFunc(report.Stacks, func(s impact.Stack) bool { return len(s.DependsOn) > 0 })
	row := func(dependsOn, because string, cells ...string) {
		if hasDependencies {
			cells = append(cells, dependsOn)
		}
		if changesOnly {
			cells = append(cells, because)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	switch {
	case len(report.Stacks) == 0 && changesOnly:
		fmt.Fprintln(table, noneAffected)
	case len(report.Stacks) == 0:
		fmt.Fprintln(table, "No stacks found. A stack is a directory of .tf or .tofu files that is not a module.")
	default:
		row("DEPENDS ON", "BECAUSE", "NAME", "DIR", "WORKSPACE", "ENGINE")
	}
	for _, s := range report.Stacks {
		engine := strings.TrimSpace(string(s.Engine) + " " + s.Version)
		if s.Terragrunt {
			engine += " (terragrunt)"
		}
		if s.Workflow != nil {
			engine += " (workflow " + oneLine(s.Workflow.Name) + ")"
		}
		row(cmp.Or(firstFew(s.DependsOn), "-"), firstFew(s.Because), stackLabel(s), oneLine(s.Dir), oneLine(s.Workspace), engine)
	}
	if len(report.Unclaimed) > 0 {
		fmt.Fprintf(table, "\nChanged, but no stack's input: %s\n", firstFew(report.Unclaimed))
	}
	return table.Flush()
}

func reportStackProblems(w io.Writer, report *impact.Report) error {
	writeWarnings(w, "", report.Warnings)
	for _, name := range report.Unexplained {
		writeWarnings(w, "", []string{name + " looks like infrastructure, but no stack reads it, so a pull request would stay pending; " +
			"claim it with var_files, tenants or watch in " + config.Filename + ", or list it under ignore"})
	}
	failed := 0
	for _, s := range report.Stacks {
		writeWarnings(w, s.Name, s.Warnings)
		// Deleting a broken stack is one way to mend it.
		if s.UnknownWorkflow {
			writeWarnings(w, s.Name, []string{s.Error + ", unless it is one of the server's"})
		} else if s.Error != "" && !s.Removed {
			fmt.Fprintf(w, "error: %s: %s\n", oneLine(s.Name), oneLine(s.Error))
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d stacks cannot be planned", failed, len(report.Stacks))
	}
	return nil
}

// writeWarnings prints the warnings of one stack, or with no name those of the repository.
func writeWarnings(w io.Writer, name string, warnings []string) {
	prefix := "warning: "
	if name != "" {
		prefix += oneLine(name) + ": "
	}
	for _, warning := range warnings {
		fmt.Fprintln(w, prefix+oneLine(warning))
	}
}

func stackLabel(s impact.Stack) string {
	if s.Removed {
		return oneLine(s.Name) + " (removed)"
	}
	if actions := excludedActions(s); len(actions) > 0 {
		return oneLine(s.Name) + " (excluded from " + strings.Join(actions, ", ") + ")"
	}
	return oneLine(s.Name)
}

func excludedActions(s impact.Stack) (actions []string) {
	if s.Excluded.Plan {
		actions = append(actions, "plan")
	}
	if s.Excluded.Apply {
		actions = append(actions, "apply")
	}
	if s.Excluded.Destroy {
		actions = append(actions, "destroy")
	}
	return actions
}

func firstFew(names []string) string {
	const shown = 3
	var words []string
	for _, name := range names[:min(shown, len(names))] {
		words = append(words, oneLine(name))
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(names)-shown)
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
