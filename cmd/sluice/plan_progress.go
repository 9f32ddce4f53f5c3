package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/cmd/sluice/internal/localplan"
)

const eraseLine = "\r\x1b[K"

// planProgress prints a line for each finished stack. On a terminal a live line
// below them names the running ones; elsewhere each start gets a line too.
type planProgress struct {
	out io.Writer
	// width is zero if out is no terminal.
	width   int
	total   int
	began   time.Time
	closed  chan struct{}
	ticking sync.WaitGroup

	mu       sync.Mutex
	running  []string
	finished int
}

func startProgress(out io.Writer, total int) *planProgress {
	p := &planProgress{out: out, width: terminalWidth(out), total: total, began: time.Now(), closed: make(chan struct{})}
	if p.width > 0 {
		p.ticking.Go(p.tick)
	}
	return p
}

func terminalWidth(out io.Writer) int {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return 0
	}
	return int(size.Col)
}

func (p *planProgress) tick() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.update(func() string { return "" })
		case <-p.closed:
			fmt.Fprint(p.out, eraseLine)
			return
		}
	}
}

func (p *planProgress) close() {
	close(p.closed)
	p.ticking.Wait()
}

func (p *planProgress) Started(name string) {
	p.update(func() string {
		p.running = append(p.running, name)
		if p.width > 0 {
			return ""
		}
		return oneLine(name) + ": planning\n"
	})
}

func (p *planProgress) Stopped(name string) {
	p.update(func() string {
		p.running = slices.DeleteFunc(p.running, func(other string) bool { return other == name })
		return ""
	})
}

func (p *planProgress) Finished(o localplan.Outcome) {
	p.update(func() string {
		p.finished++
		return fmt.Sprintf("[%d/%d] %s: %s\n", p.finished, p.total, oneLine(o.Name), statusOf(o))
	})
}

// update makes a change, and prints the lasting text that it gives.
func (p *planProgress) update(change func() string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := change()
	if p.width > 0 {
		live := fmt.Sprintf("%d of %d done, %s", p.finished, p.total, time.Since(p.began).Round(time.Second))
		if len(p.running) > 0 {
			live += "; planning " + oneLine(strings.Join(p.running, ", "))
		}
		// A line that wraps cannot be erased.
		text = fmt.Sprintf("%s%s%.*s", eraseLine, text, p.width-1, live)
	}
	fmt.Fprint(p.out, text)
}
