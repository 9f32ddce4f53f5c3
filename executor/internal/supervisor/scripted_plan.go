package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// scriptedPlan follows run steps that make the plan themselves, and puts that on record.
type scriptedPlan struct {
	*gateway
	stage   *workflow
	printed planfile.Printed
	// unit is nil unless the steps plan a Terragrunt unit, and Sluice could render it.
	unit *unit
	// scripted has the plans that the steps have started through the launcher, by directory.
	scripted map[string]notedPlan
}

func newScriptedPlan(ctx context.Context, w *workflow) *scriptedPlan {
	p := &scriptedPlan{gateway: w.gate, stage: w, scripted: map[string]notedPlan{}}
	w.onLine = p.printed.Add
	w.launcher.check = p.notePlan
	if w.Spec.Stack.Terragrunt {
		w.beforeRun = func() error { return p.renderUnit(ctx) }
	}
	return p
}

// finish puts on record the plan that run steps have made.
func (p *scriptedPlan) finish(ctx context.Context, inputs variables.Inputs) error {
	def := p.asked.Stack
	if p.stage.beforeRun != nil {
		if err := p.stage.beforeRun(); err != nil {
			return err
		}
	}
	if len(def.Vars)+len(def.VarFiles) > 0 {
		p.warn("The workflow has no built-in plan, so the stack's variables and var files reach the engine only if its steps pass them.")
	}
	inputs.Files, inputs.Secrets = nil, append(inputs.Secrets, p.secretVars...)
	made := madePlan{record: planRecord{Spec: p.Spec, Binary: p.cli.Binary(), Variables: inputs}}
	dirs := initializedDirs(p.source.Dir())
	home := p.source.Dir()
	if len(dirs) == 1 {
		home = dirs[0]
	}
	planned, err := p.readScripted(ctx, home, &made.record)
	if err != nil {
		return err
	}
	if len(dirs) == 0 && made.record.Steps != nil {
		dirs = []string{home}
	}
	if err := p.placeScripted(ctx, dirs, &made.record); err != nil {
		return err
	}

	made.planned = planned
	fetched, err := p.noteScriptedBasis(ctx, dirs, &made)
	if err != nil {
		return err
	}
	plan, diff := planned.JSON, planned.Diff
	places, shown := slices.Concat(dirs, []string{p.dir.Checkout(), p.dir.Work()}), p.stage.shown
	if plan == nil {
		made.result = runspec.PlanResult{Opaque: true, Changes: p.printed.Changes(), Digest: p.printed.Digest(places, p.Spec.Source.Commit), Diff: joinTexts("", shown)}
		made.result.Code, made.result.RunsCommands = fetched, true
		return p.savePlan(ctx, made)
	}
	sum, err := planfile.Summarize(plan, planfile.SummaryOptions{Changes: true, RefreshOnly: p.Spec.Flags.RefreshOnly, Places: places})
	if err != nil {
		return err
	}
	if diff != "" {
		shown = slices.DeleteFunc(shown, planfile.ListsChanges)
	}
	made.record.Resources, made.record.Counts = sum.Resources, &sum.Counts
	made.result = runspec.PlanResult{
		Changes: sum.Counts != stack.Counts{} || p.Spec.Flags.RefreshOnly && len(plan.ResourceDrift) > 0,
		Counts:  sum.Counts, Digest: sum.Digest, Destroys: sum.Destroys, Replaces: sum.Replaces, Diff: joinTexts(diff, shown),
		CreatesDoubted: createdAmong(p.Spec.Doubted, plan),
		Code:           fetched, RunsCommands: hasCommands(p.Spec.Stack.Workflow.Apply) || provisions(plan, nil),
	}
	return p.savePlan(ctx, made)
}

// renderUnit is tried before each run step until it works, since a step may write
// what the unit's config needs. Coming first, it reads no newer outputs than the plan does.
func (p *scriptedPlan) renderUnit(ctx context.Context) error {
	u, err := renderUnit(ctx, p.gateway, p.Spec)
	if err != nil {
		return context.Cause(ctx)
	}
	p.unit, p.stage.beforeRun = u, nil
	if u.isLeftOut() {
		return errExcluded
	}
	return nil
}

// notedPlan is a run step's plan command, and the code from before it could write anything.
type notedPlan struct {
	call   terragrunt.Call
	code   []stack.Code
	source fetchedSource
}

func (p *scriptedPlan) notePlan(call terragrunt.Call) (err error) {
	if call.Command() != "plan" {
		return nil
	}
	noted := notedPlan{call: call}
	var rendered *terragrunt.Rendered
	if p.unit != nil {
		rendered = p.unit.rendered
	}
	if noted.code, err = p.pins.fetchedCode(call.Dir); err == nil {
		noted.source, err = p.pins.readSource(rendered, call.Dir)
	}
	p.scripted[call.Dir] = noted
	return err
}

// noteScriptedBasis records what can be known of a plan that run steps have made in dirs, and returns its code.
func (p *scriptedPlan) noteScriptedBasis(ctx context.Context, dirs []string, made *madePlan) (fetched []stack.Code, err error) {
	based := &made.record.Basis
	if p.unit != nil {
		based.Rendered, based.Dependencies = true, p.unit.dependencies()
	}
	// With no plan through the launcher, the steps have started an engine by its path.
	if len(p.scripted) == 0 {
		for _, dir := range dirs {
			if err := p.notePlan(terragrunt.Call{Args: []string{"plan"}, Dir: dir, Environ: os.Environ()}); err != nil {
				return nil, err
			}
		}
	}
	dirs = slices.Sorted(maps.Keys(p.scripted))
	for _, dir := range dirs {
		noted := p.scripted[dir]
		if err := errors.Join(p.pins.pinCode(based, dir), p.pins.pinSource(based, noted.source)); err != nil {
			return nil, err
		}
		for _, piece := range slices.Concat(noted.code, noted.source.code) {
			if len(dirs) > 1 {
				unit, _, _ := strings.Cut(dir, "/"+terragrunt.CacheDir+"/")
				relative, _ := filepath.Rel(p.dir.Checkout(), unit) // Both are absolute.
				piece.Name += " in " + relative
			}
			fetched = withCode(fetched, piece)
		}
	}
	if len(dirs) != 1 {
		return fetched, nil
	}
	based.Dir = dirs[0]
	call, plan := p.scripted[based.Dir].call, made.planned.JSON
	if plan != nil {
		if based.Upstream, err = p.upstreams.upstreamOf(p.cli, made.planned, made.record.Variables); err != nil {
			return nil, err
		}
	}
	return fetched, p.stage.launcher.asCalled(call, func(cli *engine.CLI) error {
		stored, err := p.states.storedState(ctx, cli, plan)
		if err != nil {
			p.log.Printf("cannot tell what the state held when the steps planned")
			return context.Cause(ctx)
		}
		based.State = p.states.noteState(stored)
		used, readErr := backend.Read(based.Dir)
		dir, err := p.source.Below(based.Dir)
		if readErr != nil || err != nil || !doubtsDefault(p.Spec, cli.Selected(), used) {
			return readErr
		}
		return p.states.checkEmptyDefault(ctx, cli, dir, used, stored)
	})
}

// readScripted prefers $PLANFILE, which is what gets applied, to $SHOWFILE. It returns no plan if neither can be read.
func (p *scriptedPlan) readScripted(ctx context.Context, dir string, record *planRecord) (engine.Planned, error) {
	if file := p.dir.PlanFile(); disk.Exists(file) {
		cli, err := p.engineIn(dir)
		if err == nil {
			record.Checksum, err = disk.Checksum(file)
		}
		if err != nil {
			return engine.Planned{}, failure.Wrap(err, "cannot read $PLANFILE")
		}
		text, err := cli.ShowJSON(ctx, file)
		if plan := parsePlan(text); err == nil && plan != nil {
			record.Steps = journal.Outline(plan, file)
			diff, err := cli.ShowDiff(ctx, file, p.Spec.Flags.RefreshOnly)
			return engine.Planned{JSON: plan, Text: text, Diff: diff}, err
		}
		if ctx.Err() != nil {
			return engine.Planned{}, context.Cause(ctx)
		}
		p.log.Printf("the engine cannot show $PLANFILE: %v", err)
	}
	text, err := os.ReadFile(p.showFile())
	plan := parsePlan(text)
	if plan == nil && !errors.Is(err, fs.ErrNotExist) {
		p.warn("$SHOWFILE does not hold the JSON of one plan, so Sluice does not use it.")
	}
	return engine.Planned{JSON: plan, Text: text}, nil
}

// parsePlan returns nil for anything else, such as a state's JSON, which would read as a plan with no changes.
func parsePlan(text []byte) *tfjson.Plan {
	var (
		plan tfjson.Plan
		keys map[string]json.RawMessage
	)
	plan.UseJSONNumber(true)
	if json.Unmarshal(text, &plan) != nil || json.Unmarshal(text, &keys) != nil || keys["planned_values"] == nil && keys["resource_changes"] == nil {
		return nil
	}
	return &plan
}

// placeScripted sees to it that the apply will write a state that lasts.
func (p *scriptedPlan) placeScripted(ctx context.Context, dirs []string, record *planRecord) error {
	builtInApply := hasStep(p.Spec.Stack.Workflow.Apply, stack.StepApply) && !p.Spec.ReadOnly
	if p.state != nil {
		if err := p.confirmState(ctx); err != nil {
			return err
		}
		record.State = p.state.stateRecord
	}
	switch {
	case p.state != nil && p.state.Local != nil && p.stage.needsOwnBackend():
		return p.stage.refuseLocalState()
	case builtInApply && (record.Steps == nil || !slices.Equal(dirs, []string{p.source.Dir()})):
		return failure.New("the workflow %q has the built-in apply, so its steps must save a plan of the stack's own directory in $PLANFILE", p.stage.name)
	case p.state != nil:
		return nil
	case len(dirs) > 0 && !slices.ContainsFunc(dirs, p.stateLasts) && (builtInApply || p.stage.needsOwnBackend()):
		return p.stage.refuseLocalState()
	case !builtInApply:
		kept, err := p.storage.kept(p.Spec.Source.Repo, p.Spec.Stack)
		if err != nil {
			return err
		}
		return errors.Join(p.identifyScripted(dirs), kept.CheckNotStranded(ctx))
	}
	used, err := backend.Read(p.source.Dir())
	workspace, cli := p.Spec.Stack.Workspace, p.cli
	if err == nil && os.Getenv("TF_WORKSPACE") == workspace {
		err = cli.Select(workspace)
	}
	if err == nil && workspace != stack.DefaultWorkspace && cli.Selected() != workspace {
		err = failure.New("the workflow %q has the built-in apply, so its steps must select the workspace %q", p.stage.name, workspace)
	}
	record.State = stateRecord{ID: identify(p.Spec, cli.Selected(), used), Workspace: cli.Selected(), Route: backend.Route(used)}
	p.result.State = record.State.ID
	return err
}

// identifyScripted reports the state that the steps' own init has led to, so that its lock and its guards hold.
func (p *scriptedPlan) identifyScripted(dirs []string) error {
	if len(dirs) != 1 {
		return nil
	}
	used, readErr := backend.Read(dirs[0])
	cli, err := p.engineIn(dirs[0])
	if err := errors.Join(readErr, err); err != nil {
		return failure.Wrap(err, "cannot tell which state the workflow's steps have used")
	}
	// A workspace that a step names in TF_WORKSPACE leaves no trace.
	workspace := cli.Selected()
	if workspace == stack.DefaultWorkspace {
		workspace = p.Spec.Stack.Workspace
	}
	p.result.State = identify(p.Spec, workspace, used)
	return nil
}

// stateLasts reports whether the state of an initialized directory is outside the working directory.
func (p *scriptedPlan) stateLasts(dir string) bool {
	used, err := backend.Read(dir)
	path := used.Get("path")
	if p.Spec.Stack.Workspace != stack.DefaultWorkspace && used.Get("workspace_dir") != "" {
		path = used.Get("workspace_dir")
	}
	return err == nil && (!used.Local() || filepath.IsAbs(path) && !strings.HasPrefix(filepath.Clean(path), p.dir.Work()))
}

// initializedDirs returns the directories at or under root in which an engine has run init, the deepest first.
func initializedDirs(root string) []string {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // What cannot be read is left out.
		if err == nil && entry.IsDir() && entry.Name() == ".terraform" {
			dirs = append(dirs, filepath.Dir(path))
			return fs.SkipDir
		}
		return nil
	})
	slices.SortFunc(dirs, func(a, b string) int { return len(b) - len(a) })
	return dirs
}
