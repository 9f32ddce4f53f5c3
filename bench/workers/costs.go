package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"
)

// costs are totals since the processes began. A worker's leave its runs out.
type costs struct {
	replica, workers, runs, database time.Duration
	replicaPeak, workerPeak          uint64
	bytes, connections               int64
}

func readCosts(ctx context.Context, databaseURL string, daemons []*exec.Cmd) (c costs, err error) {
	for i, daemon := range daemons {
		used, err := usageOf(daemon.Process.Pid)
		if err != nil {
			return c, err
		}
		if i == 0 {
			c.replica, c.replicaPeak = used.own+used.children, used.peak
		} else {
			c.workers, c.runs, c.workerPeak = c.workers+used.own, c.runs+used.children, max(c.workerPeak, used.peak)
		}
	}
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return c, err
	}
	defer conn.Close(ctx)
	var backends []int
	err = conn.QueryRow(ctx, `
		SELECT pg_database_size(current_database()), array_agg(pid), count(*) FILTER (WHERE backend_type = 'client backend') - 1
		FROM pg_stat_activity`).Scan(&c.bytes, &backends, &c.connections)
	postmaster := 0
	for _, pid := range backends {
		if used, err := usageOf(pid); err == nil { // It may have ended since.
			c.database, postmaster = c.database+used.own, used.parent
		}
	}
	if used, err := usageOf(postmaster); err == nil {
		c.database += used.own + used.children
	}
	return c, err
}

type usage struct {
	own, children time.Duration
	peak          uint64
	parent        int
}

func usageOf(pid int) (usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := process.NewStatus()
	const tick = 10 * time.Millisecond
	return usage{time.Duration(stat.UTime+stat.STime) * tick, time.Duration(stat.CUTime+stat.CSTime) * tick, status.VmHWM, stat.PPID}, err
}

func (c costs) print(before costs, plans int) {
	each := func(now, then time.Duration) int64 { return (now - then).Milliseconds() / int64(plans) }
	fmt.Printf("  CPU for each plan: replica %d ms, PostgreSQL %d ms, worker %d ms, the run itself %d ms\n",
		each(c.replica, before.replica), each(c.database, before.database), each(c.workers, before.workers), each(c.runs, before.runs))
	fmt.Printf("  peak memory: replica %d MB, a worker %d MB\n", c.replicaPeak/1e6, c.workerPeak/1e6)
	fmt.Printf("  database: %d kB for each plan, %d connections\n", (c.bytes-before.bytes)/1e3/int64(plans), c.connections)
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		fmt.Printf("  load average: %.14s\n", load)
	}
}
