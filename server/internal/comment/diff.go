package comment

import (
	"regexp"
	"strings"
)

// heredocStart cannot match within a one-line string, which ends with a quote.
var heredocStart = regexp.MustCompile(`<<[-~]EOT(?: # [a-z ]+)?$`)

// diffColourer moves the change markers of Terraform's output to the first
// column, where a diff fence colours them. It is given the lines in order.
//
// Only the column tells a marker in a heredoc from the heredoc's own text:
//
//	~ input = <<-EOT
//	      - text, four columns right of the name
//	    - a removed line, two columns right of it
//	  EOT
type diffColourer struct {
	inHeredoc  bool
	nameColumn int
}

func (d *diffColourer) colour(line string) string {
	text := strings.TrimLeft(line, " ")
	if text == "" {
		return line
	}
	column := len(line) - len(text)
	marked := strings.IndexByte("+-~", text[0]) >= 0 && (len(text) == 1 || text[1] == ' ')

	if d.inHeredoc && column > d.nameColumn {
		marked = marked && column == d.nameColumn+2
	} else if d.inHeredoc = strings.Contains(text, "<<") && heredocStart.MatchString(text); d.inHeredoc {
		d.nameColumn = column
		if marked {
			d.nameColumn += 2
		}
	}
	if !marked {
		return line
	}
	// A diff fence has no colour for "~"; its mark for a changed line is "!".
	return strings.Replace(text[:1], "~", "!", 1) + line[:column] + text[1:]
}

// withoutLegend drops the key to the markers that opens every plan, which
// would be all that is left of a diff that is cut short.
func withoutLegend(diff string) string {
	const legendBytes = 600
	legend, _, found := strings.Cut(diff[:min(len(diff), legendBytes)], legendEnd)
	opening, _, _ := strings.Cut(strings.TrimSpace(legend), "\n")
	if found && strings.Contains(opening, "used the selected providers") {
		return diff[len(legend)+len(legendEnd):]
	}
	return diff
}

const legendEnd = " will perform the following actions:\n"
