package logview

import (
	"context"
	"strings"
)

const (
	maxMatches = 100
	// around is how much of a line is kept on each side of a match.
	around = 150
)

// Match is the part of a line that a search has found.
type Match struct {
	Offset int64
	Text   string
}

// Search finds the first lines that hold text as they are shown, whatever its case.
func (l Log) Search(ctx context.Context, text string) (matches []Match, more bool, err error) {
	text = strings.ToLower(text)
	err = l.scan(0, func(head []byte, start, _ int64) bool {
		// Masking is slow, so it is left for the lines that may match.
		line := string(head)
		if !isPlain(line) {
			line = strip(line)
		}
		if !strings.Contains(strings.ToLower(line), text) {
			return ctx.Err() == nil
		}
		if line = string(head); len(line) > maxLine {
			line = line[:safeCut(l.Masker, line, maxLine)]
		}
		line = l.clean(line)
		if at := strings.Index(strings.ToLower(line), text); at >= 0 {
			if more = len(matches) == maxMatches; !more {
				// Lowering can change a letter's length.
				excerpt := line[min(max(0, at-around), len(line)):min(at+len(text)+around, len(line))]
				matches = append(matches, Match{Offset: start, Text: strings.Clone(strings.ToValidUTF8(excerpt, ""))})
			}
		}
		return !more && ctx.Err() == nil
	})
	if err == nil {
		err = ctx.Err()
	}
	return matches, more, err
}
