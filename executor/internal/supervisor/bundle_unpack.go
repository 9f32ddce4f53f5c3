package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/bundle"
	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/wipe"
)

const (
	// unpackedMark is in a working directory that has been rebuilt whole.
	unpackedMark = "unpacked"
	sameDataDir  = "give all workers of a pool the same --data-dir path, and plan again"
)

var commitID = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// unpackPlan rebuilds the plan's working directory from its commit, which GitDir
// holds, and its bundle. The error is fs.ErrNotExist only if there is no bundle.
// The engine and the providers come with reopenEngine.
func (r *run) unpackPlan(ctx context.Context) error {
	archive, note, err := bundle.Open[bundleNote](r.planDir.Bundle())
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err != nil {
		return unpackFailure(err)
	}
	defer archive.Close()
	switch {
	case note.Platform != providers.Platform:
		return failure.New("the plan was made on %s, and this worker is %s; give a pool workers of one kind only, and %s again", note.Platform, providers.Platform, job.CommandFor(r.Spec.Op))
	// A recovery evaluates no code.
	case note.Bound != "" && note.DataDir != r.DataDir && r.Spec.Op == runspec.Apply:
		return failure.New("%s, and the worker that planned has another data directory than this one; %s", note.Bound, sameDataDir)
	}
	r.carried = &note
	mark := filepath.Join(r.planDir.Work(), unpackedMark)
	if disk.Exists(mark) {
		return nil
	}
	if r.Spec.Op == runspec.Apply {
		r.clock.enter("unpack")
	}
	if err := r.rebuildWork(ctx, archive); err != nil {
		return unpackFailure(err)
	}
	if err := disk.Mark(mark); err != nil {
		return unpackFailure(err)
	}
	return nil
}

// unpackFailure hides the cause's type, since a file that a bundle lacks is not a missing bundle.
func unpackFailure(err error) error {
	return failure.Wrap(errors.New(failure.Text(cache.Explain(err))), "cannot rebuild the plan's working directory on this worker, so nothing was changed")
}

func (r *run) rebuildWork(ctx context.Context, archive *bundle.Reader) error {
	note, work := r.carried, r.planDir.Work()
	if !commitID.MatchString(note.Commit) || !filepath.IsAbs(note.DataDir) {
		return errors.New("the bundle names no commit or no data directory")
	}
	// No engine has run in a directory that lacks the mark.
	if err := errors.Join(wipe.Dir(r.planDir.Checkout()), disk.MakeDir(work)); err != nil {
		return err
	}
	if err := checkout.Create(ctx, r.GitDir, note.Commit, r.planDir.Checkout()); err != nil {
		return err
	}
	store := r.cache().Path("providers") + "/"
	mover, oldWork := strings.NewReplacer(append(r.moves(), r.whereItWas(store), store)...), r.whereItWas(work)
	err := archive.Extract(ctx, work, bundle.Placement{Link: mover.Replace, Name: func(name string) (string, error) {
		name = strings.TrimPrefix(mover.Replace(oldWork+"/"+name), work+"/")
		if slices.ContainsFunc(localToMachine, func(own string) bool { return strings.HasPrefix(name+"/", own+"/") }) {
			return "", fmt.Errorf("the bundle holds %q, which is Sluice's own", name)
		}
		return name, nil
	}})
	if err != nil {
		return err
	}
	if err := r.moveRecords(); err != nil {
		return err
	}
	return r.setAsideRewritten()
}

// whereItWas returns the path that one in the data directory had for the plan.
func (r *run) whereItWas(path string) string {
	return r.carried.DataDir + strings.TrimPrefix(path, r.DataDir)
}

// moves pairs the plan's absolute paths with this machine's, the longest first.
func (r *run) moves() (pairs []string) {
	if download := r.carried.Download; download != nil {
		from, to := download.Dir(r.whereItWas(r.planDir.Checkout())), download.Dir(r.planDir.Checkout())
		pairs = []string{from, to, filepath.Dir(from), filepath.Dir(to)}
	}
	return append(pairs, r.whereItWas(r.planDir.Work()), r.planDir.Work())
}

// moveRecords corrects the paths in the plan's record and in the backend's.
func (r *run) moveRecords() error {
	root, err := os.OpenRoot(r.planDir.Work())
	if err != nil {
		return err
	}
	defer root.Close()
	var quoted []string
	for _, path := range r.moves() {
		text, _ := json.Marshal(path) //nolint:errchkjson // Any string can be written.
		quoted = append(quoted, string(text[1:len(text)-1]))
	}
	move := func(path string) error {
		name := strings.TrimPrefix(path, r.planDir.Work()+"/")
		text, err := root.ReadFile(name)
		if err != nil {
			return err
		}
		return root.WriteFile(name, []byte(strings.NewReplacer(quoted...).Replace(string(text))), 0o600)
	}
	if err := move(r.planDir.PlanRecord()); err != nil {
		return err
	}
	record, err := disk.ReadJSON[planRecord](r.planDir.PlanRecord())
	if err != nil {
		return err
	}
	err = move(filepath.Join(record.engineDir(filepath.Join(r.planDir.Checkout(), record.Spec.Stack.Dir)), backendRecord))
	if errors.Is(err, fs.ErrNotExist) { // The stack has no backend.
		return nil
	}
	return err
}
