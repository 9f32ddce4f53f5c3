package output

import (
	"bytes"
	"strings"
	"sync/atomic"
)

// Stream takes one output stream of one command into the log. Its Write never
// fails and has no limit on a line's length.
type Stream struct {
	log *Log
	// divert sees each line first, as it was printed, and reports whether it took it.
	divert      func(line string) bool
	diagnostics diagnostics
	partial     []byte
	kept        *clip
	stopping    atomic.Bool
}

// Stream starts a stream, which must be closed.
func (l *Log) Stream() *Stream {
	return &Stream{log: l, kept: newClip(maxError), divert: func(string) bool { return false }}
}

func (s *Stream) Write(chunk []byte) (int, error) {
	for piece := range bytes.Lines(chunk) {
		if s.partial = append(s.partial, piece...); bytes.HasSuffix(piece, []byte("\n")) {
			s.endLine()
		}
	}
	return len(chunk), nil
}

// Close passes on a last line that has no end.
func (s *Stream) Close() {
	if len(s.partial) > 0 {
		s.endLine()
	}
}

// Text gives the start and the end of what was logged.
func (s *Stream) Text() string { return strings.TrimSpace(s.kept.String()) }

// Stopping reports whether the engine has said that it was interrupted. It can
// be called while the stream is written.
func (s *Stream) Stopping() bool { return s.stopping.Load() }

func (s *Stream) endLine() {
	line := strings.TrimRight(string(s.partial), "\r\n")
	s.partial = s.partial[:0]
	if line == "Interrupt received." {
		s.stopping.Store(true)
	}
	if !s.divert(line) {
		s.emit(line)
	}
}

func (s *Stream) emit(line string) {
	s.log.mu.Lock()
	quoted, files := s.log.quoted, s.log.valueFiles
	s.log.mu.Unlock()
	line = s.diagnostics.mask(s.log.Clean(line), quoted, files) + "\n"
	s.log.add(line)
	s.kept.add(line)
}
