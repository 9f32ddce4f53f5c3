package main

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/executor"
)

// The values of --contain.
const (
	containAuto     = "auto"
	containRequired = "required"
	containOff      = "off"
)

func (o *serveOptions) bindContainment(flags *pflag.FlagSet) {
	flags.StringVar(&o.Contain, "contain", containAuto, "keep runs from the server's files: auto, where the kernel can; required; or off")
	flags.StringVar((*string)(&o.HiddenPaths), "hidden-paths", "", "`list` of paths that runs cannot open, besides the server's own files")
	flags.StringVar((*string)(&o.WritablePaths), "writable-paths", "", "`list` of paths that runs can write, besides their checkout and /tmp")
}

func (o *serveOptions) containment() (executor.Containment, error) {
	c := executor.Containment{Off: o.Contain == containOff, Required: o.Contain == containRequired}
	if !c.Off && !c.Required && o.Contain != containAuto {
		return c, fmt.Errorf("--contain is %q, and must be %s, %s or %s", o.Contain, containAuto, containRequired, containOff)
	}
	c.Hidden, c.Writable = o.HiddenPaths.Values(), o.WritablePaths.Values()
	for _, path := range slices.Concat(c.Hidden, c.Writable) {
		if !filepath.IsAbs(path) {
			return c, fmt.Errorf("--hidden-paths and --writable-paths take absolute paths, and %q is not one", path)
		}
	}
	for _, file := range o.secretFiles() {
		path, err := filepath.Abs(file)
		if err != nil {
			return c, err
		}
		c.Hidden = append(c.Hidden, path)
	}
	return c, nil
}

// secretFiles include those that a worker does not read, but has been told of.
func (o *serveOptions) secretFiles() []string {
	files := []string{o.configFile}
	for _, option := range o.secrets() {
		files = append(files, *option.file)
	}
	for _, entry := range o.Notify {
		files = append(files, entry.URLFile)
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// warnOfArguments is needed because Landlock cannot hide a command line.
func (o *serveOptions) warnOfArguments(log *slog.Logger) {
	if len(o.secretArguments) > 0 {
		log.Warn("a pull request's code can read the command line; give these secrets in files or variables", "flags", o.secretArguments)
	}
}
