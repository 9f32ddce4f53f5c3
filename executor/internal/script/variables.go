package script

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

var (
	// pair takes a value in double quotes, in single quotes, or in none.
	pair      = regexp.MustCompile(`(?s)^(?:export +)?([A-Za-z_][\w.-]*)=(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^"',\n][^,\n]*)?)[ \t\r]*(?:[,\n]|$)`)
	unescaper = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\n`, "\n", `\r`, "\r")
)

// ParseVariables reads NAME=value pairs between commas or line ends. Its error
// quotes nothing of text, since any of it can be a credential.
func ParseVariables(text string) ([]stack.Setting, error) {
	var variables []stack.Setting
	for {
		if text = strings.TrimLeft(text, ", \t\r\n"); text == "" {
			return variables, nil
		}
		match := pair.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("item %d of its output is not NAME=value; put a value that has a comma in quotes", len(variables)+1)
		}
		variables = append(variables, stack.Setting{Name: match[1], Value: unescaper.Replace(match[2]) + match[3] + strings.TrimSpace(match[4])})
		text = text[len(match[0]):]
	}
}
