package terragrunt

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/glob"
)

// StackFile is what is known of a terragrunt.stack.hcl without generating its units.
type StackFile struct {
	// Both are globs from the root.
	reads, templates []string
}

// StackFile works out the file of that name.
func (r *Reader) StackFile(files Files, name string) (found StackFile) {
	for _, assumed := range []assumption{nothing, allDefaults} {
		e := r.newEvaluation(files, path.Dir(name), assumed)
		s, err := e.load(name)
		if err != nil {
			break
		}
		for _, b := range s.doc.root.all("unit") {
			if expr := b.attributes["source"]; expr != nil {
				for _, dir := range s.findModules(attribute{s, expr}) {
					found.templates = append(found.templates, glob.Quote(dir))
				}
			}
		}
		// A source of which nothing is known is no sign against any one unit.
		found.templates = append(found.templates, slices.DeleteFunc(e.unit.Sources, func(glob string) bool { return strings.HasPrefix(glob, "*") })...)
		for input := range e.inputs {
			found.reads = append(found.reads, glob.Quote(input))
		}
		found.reads = slices.AppendSeq(found.reads, maps.Keys(e.globs))
	}
	return found
}

// Reads reports whether the units that it generates can depend on a file.
func (f StackFile) Reads(name string) bool { return matchesAny(f.reads, name) }

// Copies reports whether it generates units from the one in a directory.
func (f StackFile) Copies(dir string) bool { return matchesAny(f.templates, dir) }

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}
