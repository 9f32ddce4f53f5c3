package command

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sluice/sluice/internal/stack"
)

// readEdit takes the words of import or state rm that are not options. Its
// hints repeat none of them, since an ID can hold a password.
func readEdit(verb Verb, words []string, flags stack.Flags) (stack.StateEdit, error) {
	edit := stack.StateEdit{Addresses: words}
	if verb == StateRm {
		if len(words) == 0 {
			return edit, hint("`state rm` needs an address. Write it as `sluice state rm -p NAME ADDRESS`.")
		}
		for _, address := range words {
			if !removable.MatchString(shapeOf(address)) {
				return edit, hint("`state rm` takes only the addresses of resources and modules. " +
					"Write them like `module.db` or `aws_instance.web[\"a\"]`, and put `-p` before a stack's name.")
			}
		}
		return edit, nil
	}

	flags.Vars, flags.VarFiles = nil, nil
	switch {
	case len(words) != 2 || strings.TrimSpace(words[1]) == "":
		return edit, hint("`import` needs one address and one ID. Write it as `sluice import -p NAME ADDRESS ID`, with quotes around an ID that has spaces.")
	case !importable.MatchString(shapeOf(words[0])):
		return edit, hint("`import` needs the address of a resource before the ID. Write it like `aws_instance.web[\"a\"]`.")
	case strings.IndexAny(words[1], dashes) == 0 || strings.ContainsFunc(words[1], unicode.IsControl):
		return edit, hint("An ID cannot begin with a dash or hold a control character. Use an `import` block for this one.")
	case len(flags.Words()) > 0 || flags.Jobs:
		return edit, hint("After `--`, `import` takes only `-var` and `-var-file`. Leave out the other flags.")
	}
	return stack.StateEdit{Addresses: words[:1], ID: words[1]}, nil
}

// These match what shapeOf gives.
var (
	importable = regexp.MustCompile(`^(?:m[mdn]k?)*n[mdn]k?$`)
	removable  = regexp.MustCompile(`^(?:m[mdn]k?)*(?:m[mdn]k?|d?n[mdn]k?)$`)
)

// shapeOf has a letter for each step of an address: m for "module", d for
// "data", n for another name and k for a key. It is empty for what is no address.
func shapeOf(address string) string {
	steps, problems := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos)
	if problems.HasErrors() || strings.ContainsFunc(address, unicode.IsControl) {
		return ""
	}
	var shape strings.Builder
	for _, step := range steps {
		name := steps.RootName()
		switch step := step.(type) {
		case hcl.TraverseIndex:
			shape.WriteByte('k')
			continue
		case hcl.TraverseAttr:
			name = step.Name
		}
		if name != "module" && name != "data" {
			name = "n"
		}
		shape.WriteByte(name[0])
	}
	return shape.String()
}
