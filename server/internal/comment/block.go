package comment

import (
	"strings"
)

const (
	fence = "```"
	// blockBytes lets a reply hold a Block within the smallest comment limit.
	blockBytes = 3000
	// cutMarkBytes is room for the line that marks a cut.
	cutMarkBytes = 48
	// longLineBytes is the length from which a line is cut rather than left out.
	longLineBytes = 200
)

// Block gives foreign text as a fenced block that the text cannot close, cut
// to about 3,000 bytes. It brings its own line breaks, so it can follow
// anything in a paragraph.
func Block(s string) Markdown { return "\n" + textBlock(s, blockBytes) + "\n" }

func textBlock(s string, limit int) Markdown {
	body, _ := fencedLines(s, limit, func(line string) string { return line })
	return fenced("text", body)
}

func fenced(language, body string) Markdown {
	return Markdown(fence + language + "\n" + body + fence)
}

// fencedLines gives the lines of s, each passed through edit and made safe
// within a fence, in at most limit bytes, which must be cutMarkBytes or more.
// It edits only the lines that it has room for.
func fencedLines(s string, limit int, edit func(line string) string) (body string, cut bool) {
	var out strings.Builder
	// What is kept if a later line does not fit, which leaves room for the mark.
	kept, afterKept, next := 0, "", ""
	full := false
	for rest := strings.Trim(s, "\r\n"); rest != ""; {
		line, after, _ := strings.Cut(rest, "\n")
		line = disarm(edit(clean(line)))
		size := out.Len() + len(line) + 1
		if !full && size > limit-cutMarkBytes {
			full, kept, afterKept, next = true, out.Len(), rest, line
		}
		if size > limit {
			body = out.String()[:kept]
			if room := limit - cutMarkBytes - kept - 1; len(next) > longLineBytes && room > cutMarkBytes {
				body += clip(next, room) + "\n"
			}
			left := Count(strings.Count(afterKept, "\n")+1, "line")
			return body + ellipsis + " " + string(left) + " cut\n", true
		}
		out.WriteString(line)
		out.WriteByte('\n')
		rest = after
	}
	return out.String(), false
}

// disarm keeps a line from closing the fence or being a quick action. A longer
// fence would not do, because old GitLab versions know only the short one.
func disarm(line string) string {
	switch {
	case strings.HasPrefix(line, "/"):
		return " " + line
	case strings.HasPrefix(strings.TrimSpace(line), fence):
		return zeroWidthSpace + line
	}
	return line
}
