package plandiff

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// More of a value is stored than shown, so that the cut halves no secret that only the reader can mask.
	maxShown, maxStored = 1000, 1500
	maxLines            = 400
	contextLines        = 3
)

func (a *Attribute) setValues(before, after any, mask func(string) string) {
	oldText, oldIsText := document(before, mask)
	newText, newIsText := document(after, mask)
	if oldIsText && newIsText && oldText != newText && strings.Contains(oldText+newText, "\n") {
		a.diffLines(linesOf(oldText), linesOf(newText))
		return
	}
	show := func(value any) string {
		switch text := value.(type) {
		case nil:
			return ""
		case string:
			value = mask(text)
		}
		return clip(mask(spell(value)), maxStored)
	}
	a.Before, a.After = show(before), show(after)
}

// document returns a string or null as masked text. JSON gets a line for each value, and sorted keys.
func document(value any, mask func(string) string) (text string, ok bool) {
	if text, ok = value.(string); !ok {
		return "", value == nil
	}
	text = mask(text)
	if trimmed := strings.TrimSpace(text); (strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")) && json.Valid([]byte(text)) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var decoded any
		if decoder.Decode(&decoded) == nil {
			return mask(encode(decoded, "  ")), true
		}
	}
	return text, true
}

func linesOf(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

func (a *Attribute) diffLines(before, after []string) {
	bytes := 0
	add := func(op string, lines ...string) {
		for _, line := range lines {
			if len(a.Lines) == maxLines || bytes > maxChangeBytes {
				a.Cut = true
				return
			}
			line = clip(line, maxStored)
			a.Lines, bytes = append(a.Lines, Line{Op: op, Text: line}), bytes+len(line)
		}
	}
	keep := func(lines []string, head, tail int) {
		if len(lines) <= head+tail+1 {
			add(" ", lines...)
			return
		}
		add(" ", lines[:head]...)
		add("…", fmt.Sprintf("%d unchanged lines", len(lines)-head-tail))
		add(" ", lines[len(lines)-tail:]...)
	}
	done, head := 0, 0
	for _, edit := range lcs.DiffLines(before, after) {
		keep(before[done:edit.Start], head, contextLines)
		add("-", before[edit.Start:edit.End]...)
		add("+", after[edit.ReplStart:edit.ReplEnd]...)
		done, head = edit.End, contextLines
	}
	keep(before[done:], head, 0)
}

func spell(value any) string { return encode(value, "") }

func encode(value any, indent string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return strings.TrimSuffix(text.String(), "\n")
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
