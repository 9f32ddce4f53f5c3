package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/localplan"
	"github.com/sluice/sluice/internal/datadir"
)

// errChanges is no failure. It asks for the exit code by which Terraform tells of changes.
var errChanges = errors.New("there are changes")

type planOptions struct {
	dir, since string
	all        bool
	parallel   int
}

func newPlanCommand() *cobra.Command {
	o := planOptions{dir: "."}
	cmd := &cobra.Command{
		Use:   "plan [DIR]",
		Short: "Plan the stacks of a local checkout; never applies",
		Long: `Plan the stacks in and below DIR as the server would, with your own credentials.

The plans run on a temporary copy of the work tree, with its uncommitted and
git-ignored files. Neither the work tree nor any state is changed.
The checkout's own workflows run, with whatever their commands do; hooks do not.

The exit code is 0 for no changes, 1 for an error and 2 for changes.`,
		Example: "  sluice plan envs/prod\n  sluice plan --changed-since origin/main",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.dir = args[0]
			}
			switch {
			case cmd.Flags().Changed("changed-since") && o.since == "":
				return errNoRevision
			case o.since != "" && o.all:
				return errors.New("--all cannot be combined with --changed-since")
			case o.parallel < 0:
				return errors.New("--parallel must not be negative")
			}
			return o.run(cmd)
		},
	}
	cmd.Flags().StringVar(&o.since, "changed-since", "", "plan only the stacks affected since the merge base with `REF`")
	cmd.Flags().BoolVar(&o.all, "all", false, "plan every stack of the repository that holds DIR")
	cmd.Flags().IntVar(&o.parallel, "parallel", 0, "run at most `N` plans at once (default: as many as the cores and memory allow)")
	return cmd
}

func (o planOptions) run(cmd *cobra.Command) error {
	// The copy holds states and secrets, so a closed terminal or pipe must not leave it behind.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	tree, err := analyzeWorkTree(ctx, o.dir, o.since)
	if err != nil {
		return err
	}
	if o.all {
		tree.scope = "."
	}
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	writeWarnings(stderr, "", tree.report.Warnings)
	selected, others := tree.selection()
	switch {
	case len(selected) == 0 && o.since != "":
		_, err := fmt.Fprintln(stdout, noneAffected)
		return err
	case len(selected) == 0:
		return fmt.Errorf("there is no stack in or below %s; --all plans the whole repository, and --changed-since the users of an edited module", o.dir)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}

	downloads, err := downloadVariables().downloads()
	if err != nil {
		return err
	}

	caches, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	cacheDir := filepath.Join(caches, "sluice")
	if err := datadir.Prepare(cacheDir); errors.Is(err, datadir.ErrNewer) {
		return fmt.Errorf("%w, or delete that directory, which is only a cache", err)
	} else if err != nil {
		return err
	}

	progress := startProgress(stderr, len(selected))
	report, err := localplan.Run(ctx, localplan.Request{
		Repo: workTreeName, Root: tree.root, Files: tree.files, Stacks: selected, Others: others, Redact: tree.report.Policy.Redact,
		DataDir: cacheDir, Parallel: o.parallel, Supervisor: []string{self, "supervise"}, Environ: os.Environ(), Progress: progress,
		Downloads: downloads,
	})
	progress.close()
	if err == nil {
		err = writePlans(stdout, stderr, report)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	}
	return verdict(report.Outcomes)
}

func verdict(outcomes []localplan.Outcome) error {
	count := map[localplan.Status]int{}
	for _, o := range outcomes {
		count[o.Status]++
	}
	switch failed := count[localplan.Failed] + count[localplan.Cancelled]; {
	case failed > 0:
		return fmt.Errorf("%d of %d stacks could not be planned", failed, len(outcomes))
	case count[localplan.Unchanged] < len(outcomes):
		return errChanges
	}
	return nil
}
