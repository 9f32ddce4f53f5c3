package terragrunt

import (
	"slices"
	"strings"
)

const (
	// CacheDir is where, in a unit's directory, Terragrunt puts its working directories.
	CacheDir = ".terragrunt-cache"
	// Marker tells the command that Sluice asked for from those of hooks. A real
	// engine rejects it, so a configuration that goes around the stand-in does nothing.
	Marker = "-sluice-handover"
)

// Call is a command that Terragrunt wants its engine to run.
type Call struct {
	Args []string
	// Dir is absolute, and has no symlinks in it.
	Dir     string
	Environ []string
	// Caller is the id of Terragrunt's process, which waits for the answer.
	Caller int
}

// Answer is how a call ended.
type Answer struct {
	Stdout, Stderr []byte
	Status         int
}

// Command is the engine's subcommand, or "version" for any way of asking that.
func (c Call) Command() string {
	if len(c.Args) == 0 {
		return ""
	}
	return strings.TrimLeft(c.Args[0], "-")
}

// Marked reports whether the call has the Marker.
func (c Call) Marked() bool { return slices.Contains(c.Args, Marker) }

// Unit is the directory of the unit that the call is for, in a run of the unit own.
// Older versions read some dependencies from a temporary directory in own's
// cache. Nothing tells whose that is, so it stands for itself.
func (c Call) Unit(own string) string {
	unit, below, cached := strings.Cut(c.Dir, "/"+CacheDir+"/")
	if cached && unit == own && !strings.Contains(below, "/") {
		return c.Dir
	}
	return unit
}

// Added gives the arguments that the configuration added to the given ones, with
// each option and its value as one word.
func (c Call) Added(given []string) []string {
	var added []string
	words := c.Args[1:]
	for i := 0; i < len(words); i++ {
		word := words[i]
		// Terragrunt drops a -var before an apply, and leaves its value behind.
		if !strings.HasPrefix(word, "-") || slices.Contains(given, word) {
			continue
		}
		word = "-" + strings.TrimLeft(word, "-")
		if slices.Contains(valueOptions, word) && i+1 < len(words) {
			i++
			word += "=" + words[i]
		}
		added = append(added, word)
	}
	return added
}

var valueOptions = []string{
	"-backend-config", "-exclude", "-lock-timeout", "-lockfile", "-out", "-parallelism", "-plugin-dir", "-replace",
	"-state", "-state-out", "-backup", "-target", "-var", "-var-file",
}
