package script

import (
	"io"
	"os"
	"sync"
	"time"
)

// pipePatience is how long a pipe may stay open after the shell's end.
const pipePatience = time.Second

// pipe is read for as long as anyone writes, since a closed one would end a background child.
type pipe struct {
	end     *os.File
	drained chan struct{}

	mu sync.Mutex
	to io.Writer
}

func openPipe(to io.Writer) (*pipe, error) {
	source, end, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{end: end, drained: make(chan struct{}), to: to}
	go func() {
		defer close(p.drained)
		defer source.Close()
		_, _ = io.Copy(p, source) // Write never fails.
	}()
	return p, nil
}

func (p *pipe) Write(chunk []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.to.Write(chunk) // A script whose output is not drained blocks.
	return len(chunk), nil
}

// finish returns once nothing more will be passed on.
func (p *pipe) finish() {
	_ = p.end.Close() // Nothing was written through it here.
	select {
	case <-p.drained:
	case <-time.After(pipePatience):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.to = io.Discard
}
