package command

import (
	"regexp"
	"strings"
)

// line is a line that a comment's author wrote, as opposed to one that they
// quoted or that their mail program added. It is never blank.
type line struct {
	text   string
	fenced bool
	// afterQuote is set if a quote stands anywhere above, and touchesQuote if
	// it ends on the line before, so that Markdown shows this line within it.
	afterQuote, touchesQuote bool
}

var (
	fenceLine = regexp.MustCompile("^(?:```+|~~~+) *[\\w-]*$")
	// attribution introduces a quoted mail, as in "On Monday, Ann wrote:".
	attribution = regexp.MustCompile(`^(?:On .+ wrote|Am .+ schrieb.*|Le .+ a écrit ?|El .+ escribió):$`)
	mailFooter  = regexp.MustCompile(`^(?:Sent (?:from|with|via) |Get Outlook for )[^,]{1,60}$`)
	// forwardedMail opens a mail that is repeated without quote marks.
	forwardedMail = regexp.MustCompile(`(?i)^(?:-+ ?(?:original|forwarded) message ?-+|_{10,}|From: .*@.*)$`)

	courtesy = regexp.MustCompile(`(?i)^(?:(?:many )?thanks|thank you|thx|cheers|lgtm|best|(?:best |kind )?regards)[.,!]?$`)
	person   = regexp.MustCompile(`^\p{Lu}[\pL.'-]*(?: \p{Lu}[\pL.'-]*){0,2}$`)
)

func ownLines(body string) []line {
	all := strings.Split(strings.Map(straighten, strings.ReplaceAll(body, "\r\n", "\n")), "\n")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	var own []line
	var fenced, inLongQuote, quoted bool
	for i := 0; i < len(all); i++ {
		text, next := all[i], ""
		if i+1 < len(all) {
			next = all[i+1]
		}
		switch {
		case text == "":
		case text == ">>>": // GitLab quotes all that stands between two of these.
			inLongQuote, quoted = !inLongQuote, true
		case inLongQuote, text[0] == '>':
			quoted = true
		case fenceLine.MatchString(text) && (fenced || len(own) == 0 || strings.Trim(text, "`~") == ""):
			fenced = !fenced
		case attribution.MatchString(text), mailFooter.MatchString(text):
		case attribution.MatchString(text+" "+next) && !attribution.MatchString(next): // Mail programs wrap it.
			i++
		case forwardedMail.MatchString(text), text == "--" && !beginsWithOption(next):
			return own
		default:
			touches := i > 0 && strings.HasPrefix(all[i-1], ">") && all[i-1] != ">>>"
			own = append(own, line{text: text, fenced: fenced, afterQuote: quoted, touchesQuote: touches})
		}
	}
	return own
}

// onlyCourtesy reports whether lines say no more than "Thanks, Ann".
func onlyCourtesy(lines []line) bool {
	for i, l := range lines {
		signed := i > 0 && i == len(lines)-1 && strings.HasSuffix(lines[i-1].text, ",") && person.MatchString(l.text)
		if !signed && !courtesy.MatchString(l.text) {
			return false
		}
	}
	return true
}
