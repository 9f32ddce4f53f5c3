package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/runspec"
)

// The engine wraps its diagnostics between any two words.
var deniedByLandlock = regexp.MustCompile(`(?i)permission\s+denied|EACCES`)

// contain comes before the run executes any of the repository's code, or opens what
// that code has left. It binds the calling goroutine, and can be repeated.
func (r *run) contain() error {
	if r.contained || r.Bounds == nil {
		return nil
	}
	r.contained = true
	shared := sandbox.Rules{Hidden: r.Bounds.Hidden, Guarded: r.Bounds.Guarded, Read: r.Bounds.Read, Write: r.Bounds.Write}
	if !strings.HasPrefix(r.temp, r.DataDir+"/") {
		shared.Hidden = append(shared.Hidden, filepath.Join(filepath.Dir(r.temp), sandbox.TempPrefix))
	}
	history, _ := os.Readlink(r.planDir.HistoryNote()) // A leased run has GitDir instead.
	shared.Read = slices.Concat(shared.Read, sandbox.Resolve(r.GitDir, history, string(r.pristine)))
	if name, err := os.Readlink(r.planDir.TreeNote()); err == nil {
		shared.Read = append(shared.Read, r.cache().Path(name))
	}

	children, own := shared, shared
	children.Read = slices.Concat(shared.Read, r.inDataDir("engines", "providers", "cache/versions"))
	children.Write = slices.Concat(shared.Write, []string{r.temp, r.planDir.Work()})

	needed := r.inDataDir("engines", "providers", "selections", "schemas", "cache", module.StoreOf(r.Spec.Source.Repo))
	own.Read = slices.Concat(shared.Read, needed)
	own.Write = slices.Concat(shared.Write, []string{r.temp, r.dir.Path(), r.planDir.Path()})
	if r.Spec.Op == runspec.Recover {
		apply := r.dir.Beside(r.Spec.ApplyID).Path()
		own.Write = append(own.Write, apply)
		// Only this recovery goes on without a trace of its apply.
		if r.Spec.AsIs {
			needed = append(needed, apply)
		}
	}
	// A rule can name only what exists.
	var errs []error
	for _, dir := range needed {
		errs = append(errs, disk.MakeDir(dir))
	}
	if err := errors.Join(append(errs, sandbox.Enter(own, children))...); err != nil {
		return failure.Wrap(cache.Explain(err), "cannot contain the run, so none of its code was run")
	}
	return nil
}

func (r *run) inDataDir(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(r.DataDir, name))
	}
	// An operator may have linked a store to another disk.
	return sandbox.Resolve(paths...)
}

// explainDenial names a cause that the engine's own error cannot know.
func (r *run) explainDenial(err error) {
	if r.contained && err != nil && deniedByLandlock.MatchString(failure.Text(err)) {
		r.warn("A run can write only its checkout and temporary directories, and cannot read the server's files. If it was denied a path that it needs, the operator can add that to --writable-paths.")
	}
}
