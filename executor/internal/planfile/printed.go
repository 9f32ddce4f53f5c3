package planfile

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// maxPrinted bounds the text that is kept. Beyond it, no two plans count as equal.
const maxPrinted = 32 << 20

var (
	// logPrefix is a time, and what Terragrunt puts between that and an engine's line.
	logPrefix = regexp.MustCompile(`^(time=\S+ |\[?(\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.:Z+-]*\]? )(STD(OUT|ERR) +(\[[^\]]*\] )?\S+:( |$))?`)
	// progress varies between equal plans. The engines indent all that comes from a value.
	progress = regexp.MustCompile(`^(\S.*: (Refreshing state\.\.\.|Reading\.\.\.|Still \w+\.\.\.|Opening\.\.\.|Closing\.\.\.|\w+ complete after )|` +
		`(Acquiring|Releasing) state lock|- (Finding|Installing|Installed|Using|Reusing) |(INFO|DEBUG|TRACE) |level=(info|debug) )`)
	duration   = regexp.MustCompile(`\b(in|after|took) (\d+(\.\d+)? ?(ms|µs|s|m|h|seconds?))+\b`)
	changeList = regexp.MustCompile(`will perform the following actions|Changes to Outputs:|Plan: \d+ to `)
)

// ListsChanges reports whether a text has an engine's account of changes in it.
func ListsChanges(text string) bool { return changeList.MatchString(text) }

// Printed sums up a plan of which there is only what some commands printed.
type Printed struct {
	text             strings.Builder
	changes, settled bool
}

// Add takes a line.
func (p *Printed) Add(line string) {
	line = logPrefix.ReplaceAllString(line, "")
	p.changes = p.changes || ListsChanges(line)
	p.settled = p.settled || strings.HasPrefix(line, "No changes.")
	if strings.TrimSpace(line) == "" || progress.MatchString(line) || p.text.Len() > maxPrinted {
		return
	}
	if !strings.HasPrefix(line, " ") {
		line = duration.ReplaceAllString(line, "$1")
	}
	p.text.WriteString(line + "\n")
}

// Changes is false only if an engine has said so, and none has said otherwise.
func (p *Printed) Changes() bool { return p.changes || !p.settled }

// Digest leaves out the places, as Options.Places. Where the text is no engine's
// plan it may say nothing of the changes, so the commit goes in too.
func (p *Printed) Digest(places []string, commit string) string {
	text := p.text.String()
	for _, place := range places {
		text = strings.ReplaceAll(text, place, "")
	}
	switch {
	case p.text.Len() > maxPrinted:
		text += strings.Join(places, "\n")
	case !p.changes && !p.settled:
		text += commit
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
}
