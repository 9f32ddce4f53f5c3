// Package module reads the files of a root module as its engine would.
package module

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"

	"github.com/sluice/sluice/internal/stack"
)

var configFile = regexp.MustCompile(`^([^.].*)\.(tf|tofu)(\.json)?$`)

// ConfigFiles lists the files that the engine reads, with overrides last.
func ConfigFiles(dir string, engine stack.Engine) []string {
	names := FileNames(dir)
	var primary, overrides []string
	for _, name := range names {
		match := configFile.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		stem, tofuOnly, json := match[1], match[2] == "tofu", match[3]
		switch {
		case engine != stack.Tofu && tofuOnly:
		case engine == stack.Tofu && !tofuOnly && slices.Contains(names, stem+".tofu"+json):
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, name)
		default:
			primary = append(primary, name)
		}
	}
	return append(primary, overrides...)
}

// FileNames lists all but the directories in dir.
func FileNames(dir string) []string {
	entries, _ := os.ReadDir(dir) // The engine reports a directory that it cannot read.
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// ParseFile returns as much as can be read of a file, and whether that is all of it.
func ParseFile(path string) (hcl.Body, bool) {
	parse := hclparse.NewParser().ParseHCLFile
	if strings.HasSuffix(path, ".json") {
		parse = hclparse.NewParser().ParseJSONFile
	}
	file, diagnostics := parse(path)
	if file == nil {
		return hcl.EmptyBody(), false
	}
	return file.Body, !diagnostics.HasErrors()
}
