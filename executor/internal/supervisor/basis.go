package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

// basis is what a plan was made from besides its commit. An apply starts only while all of it is the same.
type basis struct {
	// State is nil if run steps made the plan, and Sluice could not read their state.
	State *stateBasis `json:"state,omitempty"`
	// Code and Sources are as the plan left them, with whatever it wrote in there.
	Code    []pinnedCode   `json:"code,omitempty"`
	Sources []pinnedSource `json:"sources,omitempty"`

	Upstream     *upstreamRecord    `json:"upstream,omitempty"`
	Dependencies []planfile.Reading `json:"dependencies,omitempty"`

	// These are for a plan by run steps: its directory if it had just one, and whether its unit could be rendered.
	Dir      string `json:"dir,omitempty"`
	Rendered bool   `json:"rendered,omitempty"`
}

// outdatedError refuses an apply, which has changed nothing, because its plan's basis has changed.
type outdatedError struct{ what string }

func (e *outdatedError) Error() string { return e.what + "; nothing was applied, so plan again" }

func outdated(format string, args ...any) error {
	return &outdatedError{what: fmt.Sprintf(format, args...)}
}

// listed joins the first few of some names.
func listed(names []string) string {
	const few = 5
	if more := len(names) - few; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), more)
	}
	return strings.Join(names, ", ")
}

// stateBasis has these fields of a localstate.Contents.
type stateBasis struct {
	stack.Snapshot
	IDs     string `json:"ids,omitempty"`
	Schemas uint64 `json:"schemas,omitempty"`
}

// storedState returns the state that the run's plan was made on, as the backend has
// it. plan is nil if it cannot be shown. For most plans, the plan file has that state.
func (r *run) storedState(ctx context.Context, cli *engine.CLI, plan *tfjson.Plan) (localstate.Contents, error) {
	inPlan, planErr := planfile.State(r.dir.PlanFile())
	edits := func(c *tfjson.ResourceChange) bool { return planfile.Moves(c) || planfile.Imports(c) }
	// A destroy plan does not list its moves.
	if planErr == nil && plan != nil && !r.Spec.Flags.Destroy && !slices.ContainsFunc(slices.Concat(plan.ResourceChanges, plan.ResourceDrift), edits) {
		return inPlan, nil
	}
	pulled, err := pullContents(ctx, cli)
	// The state may have been written since the plan read it.
	if planErr == nil && (err != nil || pulled.Snapshot.Lineage != inPlan.Snapshot.Lineage || pulled.Snapshot.Serial != inPlan.Snapshot.Serial) {
		return inPlan, context.Cause(ctx)
	}
	return pulled, err
}

func (r *run) noteState(stored localstate.Contents) *stateBasis {
	r.result.Snapshot = &stored.Snapshot
	return &stateBasis{Snapshot: stored.Snapshot, IDs: stored.IDs, Schemas: stored.Schemas}
}

// checkState goes further than the engines. They compare no lineage for a plan on an
// empty state, older ones not even the serial, and none tells two copies of one state apart.
func (b basis) checkState(text []byte) error {
	if b.State == nil {
		return nil
	}
	found, err := localstate.Parse(text)
	switch planned := b.State; {
	case err != nil:
		return failure.Wrap(err, "cannot read the state, so nothing was applied")
	case found.Snapshot.Lineage != planned.Lineage && planned.Lineage != "":
		return outdated("the backend has another state than this plan was made on")
	case found.Snapshot.Lineage != planned.Lineage, found.Snapshot.Serial != planned.Serial, found.IDs != planned.IDs && found.Schemas == planned.Schemas:
		return outdated("%v", localstate.ErrChanged)
	}
	return nil
}

// noteStateAfter reads the state that an apply has left, unless that was refused or its state is not saved.
func (r *run) noteStateAfter(ctx context.Context, cli *engine.CLI, record planRecord, applyErr error) {
	_, unsaved := errors.AsType[*unsavedError](applyErr)
	if _, refused := errors.AsType[*outdatedError](applyErr); unsaved || refused || ctx.Err() != nil {
		return
	}
	contents, err := r.stateAfter(ctx, cli, record)
	if err != nil {
		r.log.Printf("cannot read the state after the apply")
		return
	}
	r.result.Snapshot = &contents.Snapshot
}

func (r *run) stateAfter(ctx context.Context, cli *engine.CLI, record planRecord) (localstate.Contents, error) {
	if record.State.Local != nil {
		text, err := r.readKept(ctx, record.Spec.Source.Repo, record.Spec.Stack)
		if err != nil {
			return localstate.Contents{}, err
		}
		if contents, err := localstate.Parse(text); err != nil || !contents.Opaque {
			return contents, err
		}
		// Only the engine can decrypt it, and only in the directory's copy.
		if err := disk.PutFile(record.State.localPath(), text); err != nil {
			return localstate.Contents{}, err
		}
	}
	text, err := cli.PullBase(ctx, record.Variables.Files, record.Variables.Constants)
	if err != nil {
		return localstate.Contents{}, err
	}
	return localstate.Parse(text)
}

// pinnedCode is the modules and the providers that are installed in a directory.
type pinnedCode struct {
	Dir    string       `json:"dir"`
	Pieces []stack.Code `json:"pieces,omitempty"`
}

// pinnedSource lists its files, since Terragrunt and its hooks write others beside them for an apply.
type pinnedSource struct {
	// Dir is Terragrunt's working directory.
	Dir    string   `json:"dir"`
	Files  []string `json:"files"`
	Digest string   `json:"digest"`
}

const sourceName = "Terragrunt's source"

// fetchedSource has no code if the unit's source is in the checkout.
type fetchedSource struct {
	pinnedSource
	code []stack.Code
}

// fetchedCode returns the modules and providers that are installed in dir. Relayed providers are not.
func (r *run) fetchedCode(dir string) ([]stack.Code, error) {
	modules, modulesErr := module.Fetched(dir, r.planDir.Checkout())
	packages, err := providers.Shared(r.cache()).Present(dir)
	if err := errors.Join(modulesErr, err); err != nil {
		return nil, failure.Wrap(err, "cannot read the plan's modules and providers")
	}
	return withCode(modules, r.providerCode(packages)...), nil
}

func (r *run) providerCode(packages []providers.Package) []stack.Code {
	registry := "registry.terraform.io/"
	if r.Spec.Stack.Engine == stack.Tofu {
		registry = "registry.opentofu.org/"
	}
	var pieces []stack.Code
	for _, p := range packages {
		pieces = append(pieces, stack.Code{Name: "provider " + strings.TrimPrefix(p.Address, registry), Digest: p.Hash})
	}
	return pieces
}

// withCode keeps the pieces sorted and their names unique. Two of one name, such
// as the versions of a provider that a second init has left, become one.
func withCode(pieces []stack.Code, more ...stack.Code) []stack.Code {
	for _, piece := range more {
		switch at := slices.IndexFunc(pieces, func(c stack.Code) bool { return c.Name == piece.Name }); {
		case at < 0:
			pieces = append(pieces, piece)
		case pieces[at].Digest != piece.Digest:
			pieces[at].Digest += " " + piece.Digest
		}
	}
	slices.SortFunc(pieces, func(a, b stack.Code) int { return strings.Compare(a.Name, b.Name) })
	return pieces
}

func (r *run) pinCode(b *basis, dir string) error {
	pieces, err := r.fetchedCode(dir)
	b.Code = append(b.Code, pinnedCode{Dir: dir, Pieces: pieces})
	return err
}

// readSource digests what Terragrunt has fetched into its working directory dir.
func (r *run) readSource(rendered *terragrunt.Rendered, dir string) (source fetchedSource, err error) {
	source.Dir = dir
	if source.Files, err = terragrunt.SourceFiles(rendered, r.planDir.Checkout(), dir); err == nil && len(source.Files) > 0 {
		source.Digest, err = r.digestSource(source.pinnedSource)
		source.code = []stack.Code{{Name: sourceName, Digest: source.Digest}}
	}
	if err != nil {
		return source, failure.Wrap(err, "cannot read %s", sourceName)
	}
	return source, nil
}

func (r *run) digestSource(source pinnedSource) (string, error) {
	top := terragrunt.DownloadOf(source.Dir)
	return module.Digest(top, source.Files, []string{top, r.planDir.Work()})
}

func (r *run) pinSource(b *basis, source fetchedSource) (err error) {
	if len(source.code) == 0 {
		return nil
	}
	pinned := pinnedSource{Dir: source.Dir, Files: source.Files}
	if pinned.Digest, err = r.digestSource(pinned); err != nil {
		return failure.Wrap(err, "cannot read %s", sourceName)
	}
	b.Sources = append(b.Sources, pinned)
	return nil
}

// checkCode finds what a step, a hook or Terragrunt has fetched again, or changed, since the plan.
func (r *run) checkCode(b basis) error {
	var changed []string
	for _, pinned := range b.Code {
		if len(pinned.Pieces) == 0 {
			continue
		}
		now, err := r.fetchedCode(pinned.Dir)
		if err != nil {
			return err
		}
		for _, piece := range pinned.Pieces {
			if !slices.Contains(now, piece) {
				changed = append(changed, piece.Name)
			}
		}
	}
	for _, pinned := range b.Sources {
		digest, err := r.digestSource(pinned)
		if err != nil {
			return failure.Wrap(err, "cannot read %s", sourceName)
		}
		if digest != pinned.Digest {
			changed = append(changed, sourceName)
		}
	}
	if len(changed) > 0 {
		return outdated("the code of %s has changed since the plan", listed(changed))
	}
	return nil
}

// provisions reports whether the engine itself may run a command during the plan's
// apply. words are all those of the code, or nil if they are not known.
func provisions(plan *tfjson.Plan, words relay.Types) bool {
	if plan.Config == nil {
		return true
	}
	provisioned := stack.OneShot{Resources: provisionedBlocks(plan.Config.RootModule, "")}
	// The JSON lacks removed blocks, which can have provisioners too.
	hidden := words == nil || words["removed"] && words["provisioner"]
	return slices.ContainsFunc(plan.ResourceChanges, func(c *tfjson.ResourceChange) bool {
		actions := planfile.ActionsOf(c)
		if !planfile.OnObject(c) {
			return c.Type == "external" && actions.Read()
		}
		deletes := slices.Contains(actions, tfjson.ActionDelete)
		return !planfile.KnownActions(actions) || actions.Delete() && hidden || (deletes || slices.Contains(actions, tfjson.ActionCreate)) && provisioned.Lists(c.Address)
	})
}

func provisionedBlocks(module *tfjson.ConfigModule, prefix string) (addresses []string) {
	if module == nil {
		return nil
	}
	for _, resource := range module.Resources {
		if len(resource.Provisioners) > 0 {
			addresses = append(addresses, prefix+resource.Address)
		}
	}
	for name, call := range module.ModuleCalls {
		addresses = append(addresses, provisionedBlocks(call.Module, prefix+"module."+name+".")...)
	}
	return addresses
}
