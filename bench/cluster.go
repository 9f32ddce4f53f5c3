package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/internal/testing/testtools"
)

const encryptionKey = "dGhlIGtleSB0aGF0IGFsbCBvZiB0aGVtIHNoYXJlISE="

// clusterCase is one pull request, planned by a replica and its workers.
type clusterCase struct {
	name              string
	workers, parallel int
	workload
}

func clusterCases(stacks, parallel int, wait time.Duration) []clusterCase {
	slow := workload{stacks: stacks, light: true, wait: wait}
	return []clusterCase{
		{"four-workers", 4, parallel, slow},
		{"one-worker", 1, parallel, slow},
		// These two differ only in size, which shows whether a plan costs more in a larger pull request.
		{"no-wait", 1, runtime.NumCPU() + 1, workload{stacks: stacks, light: true}},
		{"no-wait-fivefold", 1, runtime.NumCPU() + 1, workload{stacks: 5 * stacks, light: true}},
	}
}

func (b *bench) compareClusters(ctx context.Context, cases []clusterCase, wanted *regexp.Regexp) error {
	took := map[string]time.Duration{}
	for _, c := range cases {
		if !wanted.MatchString(c.name) {
			continue
		}
		fmt.Printf("%s: %d stacks that wait %s, --parallel %d, %d cores\n", c.name, c.stacks, c.wait, c.parallel, runtime.NumCPU())
		var err error
		if took[c.name], err = b.runCluster(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if one, four := took["one-worker"], took["four-workers"]; one > 0 && four > 0 {
		fmt.Printf("one worker / four workers %.2f\n", one.Seconds()/four.Seconds())
	}
	return nil
}

// runCluster starts everything anew, and prints what each part has used.
func (b *bench) runCluster(ctx context.Context, c clusterCase) (time.Duration, error) {
	postgres, err := testtools.NewPostgres(ctx, b.scratch, "fsync=on", "full_page_writes=on", "shared_buffers=128MB")
	if err != nil {
		return 0, err
	}
	defer postgres.Close()
	url, err := postgres.CreateDatabase(ctx)
	if err != nil {
		return 0, err
	}
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	joinAs := func(name string) []string {
		return []string{"--database-url", url + "&application_name=" + name, "--encryption-key", encryptionKey}
	}

	b.api.asked.Clear()
	m := &meter{conn: conn}
	for n := range c.workers {
		name := fmt.Sprint("worker", n+1)
		dir := filepath.Join(b.scratch, c.name, name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return 0, err
		}
		worker, _, err := b.start(ctx, server{command: func(port int, dataDir string) []string {
			return append([]string{
				b.sluice, "worker", "--listen", fmt.Sprint("127.0.0.1:", port), "--data-dir", dataDir, "--parallel", fmt.Sprint(c.parallel),
			}, joinAs(name)...)
		}}, dir)
		if err != nil {
			return 0, err
		}
		defer func() {
			_ = worker.Process.Signal(syscall.SIGTERM)
			_ = worker.Wait()
		}()
		m.parts = append(m.parts, &part{name: name, pid: worker.Process.Pid})
	}

	replica := b.sluiceServer(c.workload, append(joinAs("replica"), "--api-token", encryptionKey, "--public-url", "http://127.0.0.1")...)
	replica.secondPush = false
	replica.opening = func(pid int) error {
		m.parts = append(m.parts, &part{name: "replica", pid: pid})
		return m.start(ctx)
	}
	// The replica is still running while its comment is checked.
	hasAllPlans := replica.check
	replica.check = func(page forgetest.Page) error {
		return errors.Join(m.stop(), hasAllPlans(page), m.print(ctx, c.stacks))
	}
	measured, err := b.runServer(ctx, c.workload, replica)
	if err != nil {
		return 0, errors.Join(err, m.stop())
	}
	fmt.Printf("  all plans after %s\n\n", seconds(measured.first))
	return measured.first, nil
}
