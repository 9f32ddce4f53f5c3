package terragrunt

import "testing"

func TestFiltered(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{ExcludesFile, "# old\r\n\r\ng/b\r\n", "g/b"},
		{ExcludesFile, "g/*", "g/a g/b"},
		{ExcludesFile, "./g/", "g"},
		{FiltersFile, "!./g/**", "g/a g/b g/b/c"},
		{FiltersFile, "!c\n!name=a\n!{far}", "far g/a g/b/c"},
		{FiltersFile, "./g/*\nfar", "g g/b/c"},
		{FiltersFile, "./g/** | !c", "far g g/b/c"},
		{FiltersFile, "[main...HEAD]", ""},
	} {
		var leftOut []string
		for _, dir := range []string{"far", "g", "g/a", "g/b", "g/b/c"} {
			filtered, doubtLine := Filtered(c.file, c.text, dir)
			check(t, c.text, 0, doubtLine)
			if filtered {
				leftOut = append(leftOut, dir)
			}
		}
		checkWords(t, c.text, c.want, leftOut)
	}
	_, doubtLine := Filtered(FiltersFile, "\n!reading=x.hcl", "g")
	check(t, "the line in doubt", 2, doubtLine)
}
