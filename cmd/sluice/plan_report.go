package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/cmd/sluice/internal/localplan"
	"github.com/sluice/sluice/internal/stack"
)

// writePlans prints the diffs, then the warnings, where they do not scroll away, and the summary.
func writePlans(stdout, stderr io.Writer, report localplan.Report) error {
	for _, o := range report.Outcomes {
		if details := detailsOf(o); details != "" {
			fmt.Fprintf(stdout, "\n== %s: %s ==\n\n%s\n", oneLine(o.Name), statusOf(o), strings.Trim(details, "\n"))
		}
	}
	fmt.Fprintln(stdout)
	if len(report.LeftOut) > 0 {
		writeWarnings(stderr, "", []string{"The plans were made without these git-ignored paths, which are too large to copy or cannot be read: " +
			strings.Join(report.LeftOut, ", ")})
	}
	for _, o := range report.Outcomes {
		writeWarnings(stderr, o.Name, o.Warnings)
	}
	return writeSummary(stdout, report.Outcomes)
}

func detailsOf(o localplan.Outcome) string {
	switch {
	case o.Status == localplan.Removed:
		return "The stack is gone from the work tree. Its state is not, and any resources in it would be orphaned."
	case o.Status == localplan.Waiting && o.Error != "":
		return "It cannot be planned yet. An attempt with the present outputs gave:\n\n" + o.Error
	case o.Plan == nil || !o.Plan.Changes:
		return o.Error
	case o.Status == localplan.Waiting:
		return "This is a preview, made without the new outputs.\n\n" + o.Plan.Diff
	}
	return o.Plan.Diff
}

func statusOf(o localplan.Outcome) string {
	if o.Status == localplan.Waiting {
		return "waits for " + firstFew(o.WaitsFor)
	}
	return string(o.Status)
}

func writeSummary(w io.Writer, outcomes []localplan.Outcome) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name string, c stack.Counts, status string) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\n", name, c.Add, c.Change, c.Destroy, status)
	}
	fmt.Fprintln(table, "STACK\tADD\tCHANGE\tDESTROY\tRESULT")
	var total stack.Counts
	for _, o := range outcomes {
		if o.Plan == nil {
			fmt.Fprintf(table, "%s\t-\t-\t-\t%s\n", oneLine(o.Name), statusOf(o))
			continue
		}
		row(oneLine(o.Name), o.Plan.Counts, statusOf(o))
		total = total.Plus(o.Plan.Counts)
	}
	if len(outcomes) > 1 {
		row("total", total, fmt.Sprint(len(outcomes), " stacks"))
	}
	return table.Flush()
}
