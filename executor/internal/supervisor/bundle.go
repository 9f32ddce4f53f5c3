package supervisor

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/bundle"
	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/install"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
)

// bundleNote is what another machine must know to rebuild a plan's working directory.
type bundleNote struct {
	Platform string `json:"platform"`
	DataDir  string `json:"data_dir"`
	Commit   string `json:"commit"`
	// Packages are the providers that were left out, to be installed again.
	Packages []providers.Package `json:"packages,omitempty"`
	// Terragrunt is the version that made a unit's plan, if the program knows it.
	Terragrunt string               `json:"terragrunt,omitempty"`
	Download   *terragrunt.Download `json:"download,omitempty"`
	// Bound says what ties the plan to DataDir's path, if anything does.
	Bound string `json:"bound,omitempty"`
}

// localToMachine are the names in a working directory that each run makes for itself.
var localToMachine = []string{
	"uses", "engine", "bin", "steps-bin", "other-plugins", "reserve", "stack", "scratch.json", "repo/.git",
	unpackedMark, reinstallDir, rewrittenDir,
}

// keepPristine takes the commit's files, with which a bundle is compared, while GitDir is sure to be there.
func (r *run) keepPristine(ctx context.Context) (err error) {
	if r.Leased && !r.Spec.ReadOnly {
		_, r.pristine, err = r.sharedTree(ctx)
	}
	return err
}

// packPlan writes the bundle of a plan that is on record, if that may be applied.
func (r *run) packPlan(ctx context.Context) error {
	if !r.Leased || r.Spec.ReadOnly || r.result.Plan == nil || !r.result.Plan.Changes {
		return nil
	}
	r.clock.enter("pack")
	err := r.writeBundle(ctx)
	if err == nil {
		return nil
	}
	r.result.Plan = nil
	if errors.Is(err, bundle.ErrTooLarge) {
		return failure.Wrap(err, "the plan's modules and the files that it wrote exceed 1 GiB, which is the most that goes to another worker; have it write less in the repository")
	}
	return failure.Wrap(cache.Explain(err), "cannot pack the plan for the worker that will apply it")
}

func (r *run) writeBundle(ctx context.Context) error {
	record, err := disk.ReadJSON[planRecord](r.dir.PlanRecord())
	if err != nil {
		return err
	}
	p := &packing{run: r, record: record, note: bundleNote{
		Platform: providers.Platform, DataDir: r.DataDir, Commit: r.Spec.Source.Commit, Packages: record.Relay.Packages,
	}}
	if unit := record.Unit; unit != nil {
		p.note.Download = terragrunt.FindDownload(r.dir.Checkout(), unit.Dir)
		if version, err := install.VersionOf(ctx, install.Terragrunt, unit.Program.Path, p.stackDir()); err == nil {
			p.note.Terragrunt = version.String()
		}
	}
	entries, err := bundle.Survey{
		Work: r.dir.Work(), Checkout: filepath.Base(r.dir.Checkout()), Pristine: string(r.pristine), Omit: p.omits, Relink: p.relinkProvider,
	}.Changes(ctx)
	if err == nil {
		err = bundle.CheckSize(entries)
	}
	if err == nil {
		p.note.Bound, err = p.whyBound(entries)
	}
	if err != nil {
		return err
	}
	return bundle.Write(ctx, r.dir.Bundle(), p.note, r.dir.Work(), entries)
}

// packing is a bundle in the making.
type packing struct {
	*run
	record planRecord
	note   bundleNote
}

func (p *packing) path(name string) string { return filepath.Join(p.dir.Work(), name) }

func (p *packing) stackDir() string { return filepath.Join(p.dir.Checkout(), p.Spec.Stack.Dir) }

func (p *packing) omits(name string) bool {
	switch base := filepath.Base(name); {
	case name == filepath.Base(p.dir.PluginCache()):
		// What a stack brings itself cannot be installed again.
		return !p.ownProviders
	case base == terragrunt.CacheDir && p.record.Unit != nil:
		// Terragrunt initializes dependencies again, to read their present outputs.
		return !strings.HasPrefix(p.record.Unit.Dir, p.path(name)+"/")
	default:
		return slices.Contains(localToMachine, name) || terragrunt.IsManifest(base)
	}
}

// relinkProvider has an installed provider carried as a link into the store.
func (p *packing) relinkProvider(name string) (string, error) {
	path := p.path(name)
	dir, installed := providers.InstalledFor(path)
	if !installed || p.ownProviders {
		return "", nil
	}
	actual, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", nil //nolint:nilerr // A link that leads nowhere is carried as it is.
	}
	// A workflow's own init links to an unpacked mirror, and the engine checks what it finds there.
	if !strings.HasPrefix(actual, p.DataDir+"/") || providers.WhyPrivate(dir) != "" {
		if actual == path {
			return "", nil
		}
		return actual, nil
	}
	found, stored, err := providers.Shared(p.cache()).Identify(path, actual)
	if !slices.Contains(p.note.Packages, found) {
		p.note.Packages = append(p.note.Packages, found)
	}
	return stored, err
}
