package output

import "regexp"

// DumpMark stands in the log for a state.
const DumpMark = "[Sluice kept the printed state out of the log]"

var (
	// Terraform indents a state, and starts it with its version.
	stateVersion = regexp.MustCompile(`^  "version": \d+,$`)
	// OpenTofu prints it on one line, plain or encrypted.
	oneLineState = regexp.MustCompile(`^\{"(version|serial)":\d+,.*"lineage":`)
)

// StateDump catches the state that an engine prints as its last resort, when it
// can write it neither to the backend nor to a file. That is the only copy, and
// it is full of secrets.
type StateDump struct {
	stream *Stream
	// opened is set after a brace that may start the state.
	opened, inside bool
	state          []byte
}

// ApplyErrorStream starts a stream for the standard error of apply.
func (l *Log) ApplyErrorStream() (*Stream, *StateDump) {
	stream := l.Stream()
	dump := &StateDump{stream: stream}
	stream.divert = dump.take
	return stream, dump
}

// State returns the state, or nil if none was printed.
func (d *StateDump) State() []byte { return d.state }

func (d *StateDump) take(line string) bool {
	if d.opened {
		d.opened, d.inside = false, stateVersion.MatchString(line)
		if d.inside {
			d.state = []byte("{\n")
			d.stream.take(DumpMark)
		} else {
			d.stream.take("{")
		}
	}
	if d.inside {
		d.state = append(append(d.state, line...), '\n')
		d.inside = line != "}"
		return true
	}
	if oneLineState.MatchString(line) {
		d.state = []byte(line + "\n")
		d.stream.take(DumpMark)
		return true
	}
	d.opened = line == "{"
	return d.opened
}
