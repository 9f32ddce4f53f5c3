package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/executor/internal/bundle"
	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

// backendRecord is where init notes its backend.
const backendRecord = ".terraform/terraform.tfstate"

var (
	// An apply evaluates these again, and stops midway if even a hash of one has changed.
	asksForPath = regexp.MustCompile(`\babspath\(|\bpath\.cwd\b`)
	// The stack's directory has the same name everywhere, unless Terragrunt has made it.
	asksForName  = regexp.MustCompile(`\bbasename\((path\.cwd|abspath\(path\.(root|module)\))\)`)
	lineComment  = regexp.MustCompile(`(?m)^\s*(#|//)[^$%\n]*$`)
	localBackend = regexp.MustCompile(`\bbackend\s+"local"\s*\{[^{}]*\}`)
)

// workName is the end of the working directory's path, which no format has to escape.
func (r *run) workName() string { return strings.TrimPrefix(r.dir.Work(), r.DataDir+"/") }

// whyBound says what would make an apply go wrong under another absolute path, or returns "".
func (p *packing) whyBound(entries []bundle.Entry) (string, error) {
	switch {
	case p.pathInPlan:
		return "the plan has values with an absolute path in them", nil
	case p.record.Unit != nil && p.note.Download == nil && strings.Contains(p.record.Unit.Dir, terragrunt.CacheDir):
		return "Terragrunt names its working directory after an absolute path", nil
	}
	for _, entry := range entries {
		path := p.path(entry.Name)
		switch base := filepath.Base(path); {
		case entry.Info == nil:
		case base == terragrunt.CacheDir && p.record.Unit == nil:
			return "the workflow runs Terragrunt, which names its working directory after an absolute path", nil
		case base == ".terraform" && p.result.Plan.Opaque:
			return "the workflow's plan cannot be checked for absolute paths", nil
		case base == ".terraform":
			if file := p.codeAskingForPath(filepath.Dir(path)); file != "" {
				return file + " uses abspath or path.cwd", nil
			}
		case entry.Regular():
			if holds, err := p.holdsPath(path); holds || err != nil {
				return fmt.Sprintf("the file %q has an absolute path in it", strings.TrimPrefix(entry.Name, "repo/")), err
			}
		}
	}
	// A workflow's own init makes no directory if it has nothing to install.
	if file := p.codeAskingForPath(p.stackDir()); file != "" {
		return file + " uses abspath or path.cwd", nil
	}
	return "", nil
}

// codeAskingForPath returns a file of the root module in dir, or of one that it calls.
func (p *packing) codeAskingForPath(dir string) string {
	modules, _ := module.Dirs(dir) // Not every stack calls any.
	for _, dir := range append(modules, dir) {
		for _, name := range module.ConfigFiles(dir, p.record.Binary.Engine) {
			code, _ := os.ReadFile(filepath.Join(dir, name)) // The engine could not have used it either.
			if code = lineComment.ReplaceAll(code, nil); p.record.Unit == nil {
				code = asksForName.ReplaceAll(code, nil)
			}
			if asksForPath.Match(code) {
				return name
			}
		}
	}
	return ""
}

// holdsPath passes over the paths that unpackPlan moves, and those of a kept
// state's copy, in whose place an apply is given another file.
func (p *packing) holdsPath(path string) (bool, error) {
	if path == p.dir.PlanRecord() {
		return false, nil
	}
	holds, err := bundle.Holds(path, p.workName())
	// For any other workspace, the engine would still make a directory at the old place.
	if !holds || p.record.State.Local == nil || p.record.State.Workspace != stack.DefaultWorkspace {
		return holds, err
	}
	if filepath.Ext(path) != ".tf" {
		return path != filepath.Join(p.record.engineDir(p.stackDir()), backendRecord), nil
	}
	code, err := os.ReadFile(path)
	return bytes.Contains(localBackend.ReplaceAll(code, nil), []byte(p.workName())), err
}
