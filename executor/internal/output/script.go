package output

import (
	"bytes"
	"regexp"

	"github.com/sluice/sluice/internal/secret"
)

// maxScriptLine bounds what is held of a line that does not end.
const maxScriptLine = 1 << 20

var colour = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)

// ScriptStream is a Stream for whatever a script may print.
type ScriptStream struct {
	*Stream
	lineLength int
}

// ScriptStream starts a stream that drops colours and masks with redact too, or
// logs nothing if hide is set. onLine, if set, gets each line before any masking.
func (l *Log) ScriptStream(hide bool, redact *secret.Masker, onLine func(string)) *ScriptStream {
	stream := l.Stream()
	stream.kept = newClip(maxDiff)
	stream.divert = func(line string) bool {
		line = colour.ReplaceAllString(line, "")
		if interruptNotice.MatchString(line) {
			stream.stopping.Store(true)
		}
		if onLine != nil {
			onLine(line)
		}
		if !hide {
			stream.take(line)
		}
		return true
	}
	// The log's secrets go first, since a pattern could take only a part of one.
	stream.filter = func(line string) (string, bool) { return redact.Mask(l.masker.Mask(line)), true }
	return &ScriptStream{Stream: stream}
}

// Terragrunt puts a prefix before the engine's lines.
var interruptNotice = regexp.MustCompile(`(^|(terraform|tofu): )Interrupt received\.$`)

func (s *ScriptStream) Write(chunk []byte) (int, error) {
	for piece := range bytes.Lines(chunk) {
		if s.lineLength += len(piece); s.lineLength > maxScriptLine && !bytes.HasSuffix(piece, []byte("\n")) {
			piece = append(bytes.Clone(piece), '\n')
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			s.lineLength = 0
		}
		_, _ = s.Stream.Write(piece) // It never fails.
	}
	return len(chunk), nil
}
