package config

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/glob"
)

// SeeksStacksIn reports whether the files in a submodule decide which stacks
// there are, as stacks' directories or as tenants. dirs are the directories with code.
func (c *Config) SeeksStacksIn(submodule string, dirs []string) bool {
	tenantsReach := func(scope string, keys stackKeys) bool {
		return keys.Tenants != "" && slices.ContainsFunc(dirs, func(dir string) bool {
			pattern := path.Join(glob.Quote(dir), strings.ReplaceAll(keys.Tenants, "{dir}", glob.Quote(dir)))
			return (scope == dir || matchesDir(scope, dir)) && reachesInto(pattern, submodule)
		})
	}
	globsName := c.file.Discover != nil && !*c.file.Discover && !c.Ignores(submodule)
	return tenantsReach("**", c.file.Defaults) || slices.ContainsFunc(c.file.Stacks, func(e entry) bool {
		return tenantsReach(e.Dir, e.stackKeys) || (globsName || !isGlob(e.Dir)) && reachesInto(e.Dir, submodule)
	})
}

// reachesInto reports whether a glob can match dir, or anything below it.
func reachesInto(glob, dir string) bool {
	for ; glob != "." && glob != "/"; glob = path.Dir(glob) {
		if doublestar.MatchUnvalidated(glob, dir) {
			return true
		}
	}
	return false
}
