// Package logview reads parts of a log that may be huge and still growing. It
// takes no lock, and masks only whole lines, so that no secret is split.
package logview

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/secret"
)

const (
	chunkBytes = 64 << 10
	// maxLine is how much of a line is shown. No secret is taken to be longer than margin.
	maxLine = 16 << 10
	margin  = 48 << 10
)

// escapes are a terminal's control sequences, its strings such as titles and links, and the short ones.
var escapes = regexp.MustCompile("\x1b(?:\\[[0-?]*[ -/]*[@-~]|[\\]PX^_][^\a\x1b\n]*(?:\a|\x1b\\\\)|[ -/]*[0-~])")

// Log is a log as far as it was written when it was opened.
type Log struct {
	File io.ReaderAt
	Size int64
	// Complete says that a last line without an end will get none.
	Complete bool
	Masker   *secret.Masker
}

// Chunk is the whole lines from Offset up to Next, fit for display.
type Chunk struct {
	Text               string
	Offset, Next, Size int64
}

// From returns the first lines that start at or after offset. A negative one counts from the end.
func (l Log) From(offset int64) (Chunk, error) {
	if offset < 0 {
		offset = max(0, l.Size+offset)
	}
	offset = min(offset, l.Size)
	return l.between(offset, offset+chunkBytes)
}

// Before returns the last lines that start before offset.
func (l Log) Before(offset int64) (Chunk, error) {
	offset = min(offset, l.Size)
	start, err := l.lineStart(max(0, offset-chunkBytes))
	if err != nil {
		return Chunk{}, err
	}
	return l.between(start, offset)
}

// lineStart returns the start of the line that holds offset.
func (l Log) lineStart(offset int64) (int64, error) {
	block := make([]byte, chunkBytes)
	for offset > 0 {
		part := block[:min(offset, chunkBytes)]
		offset -= int64(len(part))
		if _, err := l.File.ReadAt(part, offset); err != nil {
			return 0, err
		}
		if end := bytes.LastIndexByte(part, '\n'); end >= 0 {
			return offset + int64(end) + 1, nil
		}
	}
	return 0, nil
}

func (l Log) between(from, to int64) (Chunk, error) {
	var text strings.Builder
	chunk := Chunk{Offset: from, Next: from, Size: l.Size}
	// The line that holds the byte before ends where the first one to show starts.
	skip := from > 0
	err := l.scan(max(0, from-1), func(head []byte, start, end int64) bool {
		if chunk.Next = end; skip {
			chunk.Offset, skip = end, false
		} else if start < to {
			text.WriteString(l.show(head, end-start) + "\n")
		}
		return end < to
	})
	if chunk.Text = text.String(); chunk.Text == "" {
		chunk.Next = chunk.Offset
	}
	return chunk, err
}

// scan passes on each line's head, without the line's end, for as long as visit asks for more.
func (l Log) scan(start int64, visit func(head []byte, start, end int64) bool) error {
	reader := bufio.NewReaderSize(io.NewSectionReader(l.File, start, l.Size-start), maxLine+margin)
	for {
		head, err := reader.ReadSlice('\n')
		end := start + int64(len(head))
		if errors.Is(err, bufio.ErrBufferFull) {
			head = bytes.Clone(head)
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			var more []byte
			more, err = reader.ReadSlice('\n')
			end += int64(len(more))
		}
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case err != nil && (end == start || !l.Complete):
			return nil
		case !visit(bytes.TrimSuffix(head, []byte("\n")), start, end):
			return nil
		}
		start = end
	}
}

func (l Log) show(head []byte, length int64) string {
	line := string(head)
	if len(line) <= maxLine {
		return l.clean(line)
	}
	line = line[:safeCut(l.Masker, line, maxLine)]
	return fmt.Sprintf("%s … [a line of %d bytes; the download has all of it]", l.clean(line), length)
}

// clean masks again after stripping, which may have joined the parts of a secret.
func (l Log) clean(line string) string {
	if line = l.Masker.Mask(line); isPlain(line) {
		return line
	}
	return l.Masker.Mask(strip(line))
}

func isPlain(line string) bool { return utf8.ValidString(line) && !strings.ContainsFunc(line, unfit) }

func unfit(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\t' || r == 0x7f
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

func strip(line string) string {
	return strings.Map(func(r rune) rune {
		if unfit(r) {
			return -1
		}
		return r
	}, escapes.ReplaceAllString(line, ""))
}

// safeCut returns a place, at or shortly before at, that is within no secret. It is zero if there is none.
func safeCut(masker *secret.Masker, text string, at int) int {
	const step = 61
	whole := masker.Mask(text)
	for ; at > 0; at -= step {
		if strings.HasPrefix(whole, masker.Mask(text[:at])) && strings.HasSuffix(whole, masker.Mask(text[at:])) {
			return at
		}
	}
	return 0
}

// Copy passes all of a log on, masked. It holds a bounded part of it, however long a line is.
func Copy(to io.Writer, from io.Reader, masker *secret.Masker) error {
	block, held := make([]byte, chunkBytes+margin), 0
	for {
		n, err := io.ReadFull(from, block[held:])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !ended {
			return err
		}
		text := string(block[:held+n])
		cut := len(text)
		if !ended {
			if cut = strings.LastIndexByte(text, '\n') + 1; cut == 0 {
				cut = safeCut(masker, text, chunkBytes)
			}
		}
		piece := text[:cut]
		if cut == 0 && !ended {
			// It is one secret over and over, of which the rest is masked with the next block.
			piece, cut = text, chunkBytes
		}
		if _, err := io.WriteString(to, masker.Mask(piece)); err != nil || ended {
			return err
		}
		held = copy(block, text[cut:])
	}
}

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
