// Command workers times one large pull request on a growing number of workers,
// and tells what it costs the replica and the database. It needs Linux.
// "make bench-workers" runs it; docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/wipe"
)

type bench struct {
	sluice, tools    string
	stacks, parallel int
	wait             time.Duration
}

func main() {
	var b bench
	flag.StringVar(&b.sluice, "sluice", "sluice", "the Sluice `binary`")
	flag.StringVar(&b.tools, "tools", ".tools/env/bin", "the `directory` with terraform")
	flag.IntVar(&b.stacks, "stacks", 200, "stacks in the pull request")
	flag.IntVar(&b.parallel, "parallel", 5, "runs at once on each worker")
	flag.DurationVar(&b.wait, "wait", 10*time.Second, "how long each plan waits on the API")
	counts := flag.String("workers", "4,1", "the `list` of numbers of workers to try")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.compare(ctx, strings.Split(*counts, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b bench) compare(ctx context.Context, counts []string) (err error) {
	for _, path := range []*string{&b.sluice, &b.tools} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	fmt.Printf("%d stacks that each wait %s, %d at once on each worker\n", b.stacks, b.wait, b.parallel)
	took := map[int]time.Duration{}
	for _, count := range counts {
		workers, err := strconv.Atoi(count)
		if err != nil {
			return fmt.Errorf("-workers: %w", err)
		}
		dir, err := os.MkdirTemp("", "sluice-bench-")
		if err != nil {
			return err
		}
		if took[workers], err = b.measure(ctx, dir, workers); err != nil {
			return fmt.Errorf("%w; the logs are in %s", err, dir)
		}
		if err := wipe.Dir(dir); err != nil {
			return err
		}
	}
	for workers, time := range took {
		if workers > 1 && took[1] > 0 {
			fmt.Printf("\n1 worker / %d workers: %.2f\n", workers, took[1].Seconds()/time.Seconds())
		}
	}
	return nil
}
