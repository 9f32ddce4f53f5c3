package relay

import (
	"bytes"
	"sync"
)

// crashLog keeps of a provider's standard error what would explain a crash. Its
// own log lines, which are JSON and can hold secrets, are left out.
type crashLog struct {
	mu   sync.Mutex
	text []byte
	// midLine is set within a line, and skipping within one that is left out.
	midLine, skipping bool
	// panicked is set from the start of a Go traceback, whose top is what counts.
	panicked bool
}

const maxCrashLog = 16 << 10

func (c *crashLog) Write(chunk []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for piece := range bytes.Lines(chunk) {
		if !c.midLine {
			c.skipping = piece[0] == '{'
			if !c.panicked && (bytes.HasPrefix(piece, []byte("panic: ")) || bytes.HasPrefix(piece, []byte("fatal error: "))) {
				c.text, c.panicked = nil, true
			}
		}
		c.midLine = !bytes.HasSuffix(piece, []byte("\n"))
		switch {
		case c.skipping:
		case c.panicked:
			c.text = append(c.text, piece[:min(len(piece), maxCrashLog-len(c.text))]...)
		default:
			c.text = append(c.text, piece...)
			c.text = c.text[max(0, len(c.text)-maxCrashLog):]
		}
	}
	return len(chunk), nil
}

func (c *crashLog) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.text)
}
