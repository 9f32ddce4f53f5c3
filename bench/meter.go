package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	meterInterval = 500 * time.Millisecond
	// clockTick is the unit of CPU time in /proc.
	clockTick = 10 * time.Millisecond
)

// part is a process of a cluster, and what it has used.
type part struct {
	name string
	pid  int
	// forks is true of PostgreSQL, whose children count as itself.
	forks bool

	before      cpuTime
	peak        int64
	connections int
}

// cpuTime is that of a process, and of its children that have ended.
type cpuTime struct{ own, children time.Duration }

func readCPU(pid int) cpuTime {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var user, system, childUser, childSystem time.Duration
	// They are the 12th to 15th fields after the name. A process that has ended has none.
	if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) >= 15 {
		_, _ = fmt.Sscan(strings.Join(fields[11:15], " "), &user, &system, &childUser, &childSystem)
	}
	return cpuTime{(user + system) * clockTick, (childUser + childSystem) * clockTick}
}

func (p *part) pids() []int {
	pids := []int{p.pid}
	if p.forks {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.pid))
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			pids = append(pids, pid)
		}
	}
	return pids
}

func (p *part) cpu() (total cpuTime) {
	if !p.forks {
		return readCPU(p.pid)
	}
	for _, pid := range p.pids() {
		used := readCPU(pid)
		total.own += used.own + used.children
	}
	return total
}

// meter measures a cluster between start and stop.
type meter struct {
	conn  *pgx.Conn
	parts []*part

	before dbSizes
	quit   chan struct{}
	ended  chan error
}

// dbSizes are in bytes. Tables count with their indexes and dead rows.
type dbSizes struct{ files, others, wal int64 }

func (m *meter) sizes(ctx context.Context) (s dbSizes, err error) {
	err = m.conn.QueryRow(ctx, `
		SELECT sum(pg_total_relation_size(relid)) FILTER (WHERE relname IN ('files', 'file_chunks'))::bigint,
			sum(pg_total_relation_size(relid)) FILTER (WHERE relname NOT IN ('files', 'file_chunks'))::bigint,
			(pg_current_wal_lsn() - '0/0')::bigint
		FROM pg_stat_user_tables`).Scan(&s.files, &s.others, &s.wal)
	return s, err
}

func (m *meter) start(ctx context.Context) (err error) {
	postmaster, err := strconv.Atoi(statusField(int(m.conn.PgConn().PID()), "PPid"))
	if err != nil {
		return fmt.Errorf("finding PostgreSQL's process: %w", err)
	}
	m.parts = append(m.parts, &part{name: "PostgreSQL", pid: postmaster, forks: true})
	if m.before, err = m.sizes(ctx); err != nil {
		return err
	}
	for _, p := range m.parts {
		p.before = p.cpu()
	}
	m.quit, m.ended = make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(m.ended)
		for tick := time.Tick(meterInterval); ; {
			select {
			case <-m.quit:
				return
			case <-tick:
			}
			if err := m.sample(ctx); err != nil {
				m.ended <- err
				return
			}
		}
	}()
	return nil
}

func (m *meter) sample(ctx context.Context) error {
	var clients []string
	if err := m.conn.QueryRow(ctx, "SELECT array_agg(application_name) FROM pg_stat_activity WHERE application_name <> ''").Scan(&clients); err != nil {
		return err
	}
	open := map[string]int{"PostgreSQL": len(clients)}
	for _, name := range clients {
		open[name]++
	}
	for _, p := range m.parts {
		var memory int64
		for _, pid := range p.pids() {
			kilobytes, _ := strconv.ParseInt(statusField(pid, "RssAnon"), 10, 64)
			memory += kilobytes << 10
		}
		p.peak, p.connections = max(p.peak, memory), max(p.connections, open[p.name])
	}
	return nil
}

// stop may be called again, and without a start.
func (m *meter) stop() error {
	if m.quit == nil {
		return nil
	}
	close(m.quit)
	err := <-m.ended
	m.quit = nil
	return err
}

// print divides by all plans, so the rows of the workers add up.
func (m *meter) print(ctx context.Context, plans int) error {
	fmt.Printf("  %-12s %12s %14s %12s %12s\n", "", "CPU per plan", "its children's", "peak memory", "connections")
	for _, p := range m.parts {
		now := p.cpu()
		fmt.Printf("  %-12s %10.3f s %12.3f s %9d MB %12d\n", p.name, (now.own-p.before.own).Seconds()/float64(plans),
			(now.children-p.before.children).Seconds()/float64(plans), p.peak/1e6, p.connections)
	}
	now, err := m.sizes(ctx)
	if err != nil {
		return err
	}
	each := func(bytes int64) float64 { return float64(bytes) / 1e3 / float64(plans) }
	fmt.Printf("  database per plan: %.0f kB of files, %.0f kB of other tables, %.0f kB of WAL\n",
		each(now.files-m.before.files), each(now.others-m.before.others), each(now.wal-m.before.wal))
	load, err := os.ReadFile("/proc/loadavg")
	if err == nil {
		fmt.Println("  load average", strings.Fields(string(load))[:3])
	}
	return err
}
