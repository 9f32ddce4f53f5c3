package atlantis

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/repo/config"
)

// Filename is the path of Atlantis's config in a repository. It refuses WrongFilename.
const (
	Filename      = "atlantis.yaml"
	WrongFilename = "atlantis.yml"
)

// ErrWrongFilename is for a repository that has WrongFilename.
var ErrWrongFilename error = &config.Error{File: WrongFilename, Message: "only " + Filename + " is read; rename the file"}

// File is a decoded atlantis.yaml.
type File struct {
	keys repoFile
}

// Parse reads atlantis.yaml. The error is a *config.Error.
func Parse(raw []byte) (*File, error) {
	f := &File{}
	if err := config.DecodeStrict(Filename, raw, &f.keys); err != nil {
		return nil, err
	}
	if version := f.keys.Version; version.Value != "2" && version.Value != "3" {
		return nil, &config.Error{File: Filename, Line: version.Line, Message: `version must be 3 or 2; start the file with "version: 3"`}
	}
	return f, nil
}

// Config gives what the file means for a commit, from the sorted paths of its
// files. A restriction that Sluice cannot honour is a *config.Error, like any mistake.
func (f *File) Config(files []string) (*config.Config, error) {
	t := f.translate(files, surroundings{keepsWorkflows: true})
	for _, found := range t.all {
		if found.weight == Refused && t.mistake == nil {
			return nil, &found.Error
		}
	}
	return t.config()
}

// surroundings are what is known of the server.
type surroundings struct {
	// keepsWorkflows keeps the name of a workflow that plain keys replace, since
	// the server may have a default one that would run in its place.
	keepsWorkflows bool
	checksPolicies bool
	// isWritten means that the result is kept as a file, and not made anew for each commit.
	isWritten bool
	// lacksDefault means that the server is known to have no workflow named default.
	lacksDefault bool
	// applyRequires hold for a project that has none.
	applyRequires list
	defaults      sluiceDefaults
	// autodiscover wins over the repository's, and discoveryMode holds where neither is given.
	autodiscover  *autodiscover
	discoveryMode string
}

// translation is the work on one atlantis.yaml.
type translation struct {
	*findings
	surroundings
	keys  repoFile
	files fileSet
	// workflows are the file's, and used those that the result needs.
	workflows, used map[string]config.Located[sluiceWorkflow]
	entries         []entry
	// unmatched are the projects whose glob has no directory yet.
	unmatched []entry
	result    document
}

func (f *File) translate(files []string, around surroundings) *translation {
	t := &translation{
		findings: &findings{file: Filename}, surroundings: around, keys: f.keys, files: newFileSet(files),
		workflows: map[string]config.Located[sluiceWorkflow]{}, used: map[string]config.Located[sluiceWorkflow]{},
	}
	t.readWorkflows()
	for _, p := range t.keys.Projects {
		t.addProject(p)
	}
	t.checkNames()
	t.nameWorkflows()
	top := t.top()
	t.addGlobs(top.Discover == nil)
	if top.Discover == nil {
		t.addDiscovered(top.Ignore)
	}

	write(&t.result, 0, "", top)
	if len(t.entries) > 0 {
		t.result.line(0, "stacks:")
	}
	for _, e := range t.entries {
		write(&t.result, e.line, "", []sluiceStack{e.sluiceStack})
	}
	if len(t.used) > 0 {
		t.result.line(t.keys.Workflows[0].Line, "workflows:")
	}
	for _, name := range slices.Sorted(maps.Keys(t.used)) {
		write(&t.result, t.used[name].Line, "  ", map[string]sluiceWorkflow{name: t.used[name].Value})
	}
	return t
}

func (t *translation) config() (*config.Config, error) {
	if t.mistake != nil {
		return nil, t.mistake
	} else if t.result.err != nil {
		return nil, &config.Error{File: t.file, Message: t.result.err.Error()}
	}
	origin := config.Origin{File: t.file, Lines: t.result.lines}
	for _, found := range t.list() {
		if found.Weight == Loosens || found.Weight == Dropped {
			origin.Warnings = append(origin.Warnings, found.Text)
		}
	}
	return config.ParseTranslated(t.result.text.Bytes(), origin)
}

func (t *translation) readWorkflows() {
	for _, w := range t.keys.Workflows {
		reader := stepReader{t.findings, t.keys.Version.Value == "2"}
		if !slices.ContainsFunc(t.keys.Projects, func(p config.Located[project]) bool { return p.Value.Workflow.Value == w.Key }) {
			t.add(Note, w.Line, "workflows: %q is left out, as no project names it", w.Key)
			reader.findings = &findings{file: t.file}
		}
		t.workflows[w.Key] = config.Located[sluiceWorkflow]{Value: reader.workflow(w.Value), Line: w.Line}
		t.mistake = cmp.Or(t.mistake, reader.mistake)
	}
}
