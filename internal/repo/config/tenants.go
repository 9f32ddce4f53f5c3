package config

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/glob"
)

func checkTenants(glob string) *badValue {
	if glob == "" {
		return nil
	}
	return firstBad(checkRelative("tenants", glob), checkPathGlobs("tenants", glob), checkOnlyDir("tenants", glob))
}

func namesTenant(template string) bool { return strings.Contains(template, "{tenant}") }

// hasBackendPerTenant reports whether tenants need no workspace to keep their states apart.
func (k stackKeys) hasBackendPerTenant() bool {
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(k.BackendConfigFiles), maps.Values(k.BackendConfig)), namesTenant)
}

// tenants gives a member for each var file that keys.Tenants matches from dir.
// With none the directory has no stack, so that the last tenant can be removed.
func (x *expander) tenants(dir string, keys stackKeys, line int) []member {
	pattern := path.Join(glob.Quote(dir), strings.ReplaceAll(keys.Tenants, "{dir}", glob.Quote(dir)))
	if Escapes(pattern) {
		x.warn(line, "tenants %q leaves the repository, so %s has no stack", keys.Tenants, dir)
		return nil
	}
	start, rest := doublestar.SplitPattern(pattern)
	files := map[string][]string{}
	for _, file := range x.filesBelow(start) {
		below, fromDir := strings.TrimPrefix(file, start+"/"), relativePath(dir, file)
		// A file that every tenant loads is not one tenant's.
		if !varFileSuffix.MatchString(file) || autoLoaded.MatchString(fromDir) ||
			slices.ContainsFunc(keys.VarFiles, func(shared string) bool { return path.Clean(shared) == fromDir }) {
			continue
		}
		if doublestar.MatchUnvalidated(rest, below) {
			name := tenantName(rest, below)
			files[name] = append(files[name], fromDir)
		} else if doublestar.MatchUnvalidated(rest+".json", below) {
			x.warn(line, "tenants %q does not match %s; end it with \".tfvars*\" to make that file a tenant", keys.Tenants, file)
		}
	}
	if len(files) == 0 {
		x.warn(line, "tenants %q matches no .tfvars or .tfvars.json file from %s, so that directory has no stack", keys.Tenants, dir)
	}
	var members []member
	for _, name := range slices.Sorted(maps.Keys(files)) {
		members = append(members, member{name: name, files: files[name]})
	}
	return members
}

var (
	varFileSuffix = regexp.MustCompile(`\.tfvars(\.json)?$`)
	autoLoaded    = regexp.MustCompile(`^(terraform|[^/]*\.auto)\.tfvars(\.json)?$`)
	// globSuffix is the part of a glob that stands for a file's extension.
	globSuffix = regexp.MustCompile(`\.(\{?tfvars.*|\*)$`)
)

// tenantName gives the part of a file's name that glob's wildcards match, or of
// its directory if all tenants' files have one name.
func tenantName(glob, file string) string {
	stem := varFileSuffix.ReplaceAllString(path.Base(file), "")
	globStem := globSuffix.ReplaceAllString(path.Base(glob), "")
	switch {
	case isGlob(globStem):
		return cmp.Or(wildPart(globStem, stem), stem, path.Base(file))
	case isGlob(path.Dir(glob)):
		return strings.ReplaceAll(cmp.Or(wildPart(path.Dir(glob), path.Dir(file)), path.Dir(file)), "/", "-")
	}
	return cmp.Or(stem, path.Base(file))
}

func wildPart(glob, text string) string {
	before, after := glob[:strings.IndexAny(glob, "*?[{")], glob[strings.LastIndexAny(glob, "*?]}")+1:]
	return strings.TrimSuffix(strings.TrimPrefix(text, before), after)
}

// relativePath spells a path from the root as one from dir.
func relativePath(dir, name string) string {
	up := ""
	for ; dir != "."; dir = path.Dir(dir) {
		if below, ok := strings.CutPrefix(name, dir+"/"); ok {
			return up + below
		}
		up += "../"
	}
	return up + name
}
