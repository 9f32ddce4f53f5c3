package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

const (
	// A pool may hold one more idle connection in each direction.
	spareGoroutines, spareDescriptors = 4, 2
	// These are what docs/operations.md says is kept of a pull request: its audit entries and
	// for a day its record, the pages that its runs have left free, and its packed commits.
	databasePerPull, mirrorPerPull = 10 << 10, 2 << 10
	// spareDatabase is for pages that bbolt has used once, and now keeps free.
	spareDatabase, spareBytes = 512 << 10, 16 << 10
)

// level is what a server holds.
type level struct {
	goroutines, descriptors, children int
	heap                              int
	database, mirrors, rest           usage
	// others names the files of rest.
	others []string
}

// usage counts directories among the files, and the blocks of the others as their bytes.
type usage struct{ files, bytes int }

func (u usage) String() string { return fmt.Sprintf("%d kB in %d files", u.bytes/1000, u.files) }

func (l level) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d child processes, a heap of %d kB; sluice.db %d kB, mirrors %s, the rest %s",
		l.goroutines, l.descriptors, l.children, l.heap/1000, l.database.bytes/1000, l.mirrors, l.rest)
}

// above names what has not come back after some pull requests, or gives "".
func (l level) above(start level, pulls int) string {
	for _, c := range []struct {
		what       string
		got, limit int
	}{
		{"goroutines", l.goroutines, start.goroutines + spareGoroutines},
		{"descriptors", l.descriptors, start.descriptors + spareDescriptors},
		{"child processes", l.children, 0},
		{"bytes of sluice.db", l.database.bytes, start.database.bytes + spareDatabase + pulls*databasePerPull},
		{"files of mirrors", l.mirrors.files, start.mirrors.files},
		{"bytes of mirrors", l.mirrors.bytes, start.mirrors.bytes + spareBytes + pulls*mirrorPerPull},
		{"other files", l.rest.files, start.rest.files},
		{"bytes of other files", l.rest.bytes, start.rest.bytes + spareBytes},
	} {
		if c.got > c.limit {
			return fmt.Sprintf("the %s to fall from %d to %d; the server has %s: %.3000s", c.what, c.got, c.limit, l, strings.Join(l.others, " "))
		}
	}
	return ""
}

// restingLevel waits until all pull requests are finished, and upkeep has followed.
func (s *sluice) restingLevel() (l level) {
	s.t.Helper()
	until(s.t, func() string {
		for _, list := range []string{"pulls", "locks", "runs", "deliveries"} {
			if page := s.page("/api/v1/" + list); !strings.Contains(page, `"items":[]`) {
				return fmt.Sprintf("no %s to be left: %.2000s", list, page)
			}
		}
		for _, pattern := range []string{"runs/*", "trees/*", "cache/staging/*", "cache/locks/????????????????*", "mirrors/*/objects/??", "mirrors/*/refs/sluice/kept/*"} {
			if left, _ := fs.Glob(os.DirFS(s.dataDir), pattern); len(left) > 0 {
				return fmt.Sprintf("%d of %s to go, such as %s", len(left), pattern, left[0])
			}
		}
		last := l
		if l = s.level(); l.children > 0 || l.mirrors != last.mirrors || l.rest != last.rest {
			return "the server to come to rest; it has " + l.String()
		}
		return ""
	})
	return l
}

func (s *sluice) level() level {
	s.t.Helper()
	metrics := s.page("/metrics")
	gauge := func(name string) int {
		found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(metrics)
		if found == nil {
			s.t.Fatalf("the metrics lack %s", name)
		}
		value, err := strconv.ParseFloat(found[1], 64)
		must(s.t, err)
		return int(value)
	}
	l := level{
		goroutines: gauge("go_goroutines"), descriptors: gauge("process_open_fds"), heap: gauge("go_memstats_heap_alloc_bytes"),
		children: s.children(),
	}
	// Files come and go during the walk.
	_ = filepath.WalkDir(s.dataDir, func(path string, entry fs.DirEntry, _ error) error {
		part := &l.rest
		if name := strings.TrimPrefix(path, s.dataDir); name == "/sluice.db" {
			part = &l.database
		} else if strings.HasPrefix(name, "/mirrors/") {
			part = &l.mirrors
		} else {
			l.others = append(l.others, name)
		}
		part.files++
		var stat syscall.Stat_t
		if !entry.IsDir() && syscall.Lstat(path, &stat) == nil {
			part.bytes += int(stat.Blocks) * 512
		}
		return nil
	})
	return l
}

// children counts those that were never waited for too, and orphans that run from the data directory.
func (s *sluice) children() (count int) {
	s.t.Helper()
	out, err := exec.CommandContext(s.t.Context(), "ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args=").Output()
	must(s.t, err)
	server := strconv.Itoa(s.process.Process.Pid)
	for line := range strings.Lines(string(out)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != server && (fields[1] == server || strings.Contains(line, s.dataDir)) {
			count++
		}
	}
	return count
}
