// Package output turns what an engine prints into a log, a diff and an error
// that are masked and bounded in size.
package output

import (
	"bytes"
	"fmt"
	"strings"
)

const (
	maxDiff  = 256 << 10
	maxError = 32 << 10
	// markRoom is left free for the mark of a cut, and for a line above an error.
	markRoom = 1024
)

// ClipError bounds the text of an error, keeping its start and its end.
func ClipError(text string) string { return clipTo(maxError, text) }

// ClipDiff is ClipError for a plan's changes.
func ClipDiff(text string) string { return clipTo(maxDiff, text) }

func clipTo(limit int, text string) string {
	if len(text) <= limit {
		return text
	}
	c := newClip(limit)
	c.add(text)
	return c.String()
}

// clip keeps the start and the end of a text of any length.
type clip struct {
	head     []byte
	headRoom int
	tail     tail
}

func newClip(limit int) *clip {
	half := (limit - markRoom) / 2
	return &clip{headRoom: half, tail: tail{limit: half}}
}

func (c *clip) add(text string) {
	n := min(len(text), c.headRoom-len(c.head))
	c.head = append(c.head, text[:n]...)
	c.tail.add(text[n:])
}

func (c *clip) String() string {
	end, cut := c.tail.text()
	if cut == 0 {
		return strings.ToValidUTF8(string(c.head)+end, "?")
	}
	start := c.head
	if i := bytes.LastIndexByte(start, '\n'); i >= len(start)/2 {
		start, cut = start[:i], cut+len(start)-i-1
	}
	return strings.ToValidUTF8(string(start)+"\n"+cutMark(cut)+end, "?")
}

// tail keeps the last bytes of a text.
type tail struct {
	limit int
	kept  []byte
	total int
}

func (t *tail) add(text string) {
	t.total += len(text)
	t.kept = append(t.kept, text[max(0, len(text)-t.limit):]...)
	if len(t.kept) > 2*t.limit {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-t.limit:]...)
	}
}

// text returns what is kept, from a line's start where one is near, and how much was cut before it.
func (t *tail) text() (kept string, cut int) {
	end := t.kept[max(0, len(t.kept)-t.limit):]
	if i := bytes.IndexByte(end, '\n'); t.total > len(end) && i < len(end)/2 {
		end = end[i+1:]
	}
	return string(end), t.total - len(end)
}

func cutMark(size int) string { return fmt.Sprintf("[… Sluice cut %d bytes here …]\n", size) }
