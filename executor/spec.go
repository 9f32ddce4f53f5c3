package executor

import "github.com/sluice/sluice/internal/stack"

// SpecVersion is the format of Spec and Result. A newer one is refused.
const SpecVersion = 1

// Op is what a run does.
type Op string

// The operations.
const (
	// Plan makes a saved plan and keeps its working directory.
	Plan Op = "plan"
	// Apply applies the saved plan of an earlier run, in that run's directory.
	Apply Op = "apply"
	// Inspect only reads the state: where it is and how much it holds.
	Inspect Op = "inspect"
	// Recover repairs the state after an Interrupted apply, in that apply's directory.
	Recover Op = "recover"
	// Import and StateRm carry out Edit on State, after saving a copy of it. Neither is ever repeated.
	Import  Op = "import"
	StateRm Op = "state-rm"
	// RunHooks runs Hooks at the root of the source. Of Stack it uses only the name.
	RunHooks Op = "hooks"
)

// Spec is all that one run needs. It holds no credential.
type Spec struct {
	Version int `json:"version"`
	// ID is unique, and made of letters, digits and dashes.
	ID string `json:"id"`
	Op Op     `json:"op"`
	// Group ties together the runs of one requester, for fair scheduling.
	Group  string           `json:"group"`
	Source Source           `json:"source"`
	Stack  stack.Definition `json:"stack"`
	// TrustedName is the stack's name if its source cannot have chosen it.
	// Environment sets match this and the stack's address, and nothing else.
	TrustedName string `json:"trusted_name,omitempty"`
	// Pool names the workers that may take the run; empty means stack.DefaultPool. The executor ignores it.
	Pool string `json:"pool,omitempty"`
	// State is the state that the run is expected to use.
	State stack.StateID `json:"state"`
	Flags stack.Flags   `json:"flags,omitzero"`
	// Claimed are the workspaces of this backend that some stack uses. Where the
	// backend has others, a missing workspace is more likely a mistake than new,
	// and is created only if Named says that someone asked for this very stack.
	Claimed []string `json:"claimed,omitempty"`
	Named   bool     `json:"named,omitempty"`
	// ReadOnly makes a plan that is only to be looked at, and cannot be applied. It
	// creates no workspace: one that is missing is planned from an empty state.
	ReadOnly bool `json:"read_only,omitempty"`
	// Upstream are the stacks whose outputs this one may read. Their kept local
	// states are put, as copies, where their own backends would have them.
	Upstream []stack.Definition `json:"upstream,omitempty"`
	// Prepared is set if prepare hooks have added to the commit.
	Prepared bool `json:"prepared,omitempty"`
	// Jobs holds the last run of each job of State.
	Jobs []stack.JobRecord `json:"jobs,omitempty"`
	// StepVars are given to a workflow's steps and to hooks, and to nothing else.
	StepVars []stack.Setting `json:"step_vars,omitempty"`
	Hooks    []stack.Hook    `json:"hooks,omitempty"`
	// HookPhase, Plan or Apply, picks the environment sets of Hooks.
	HookPhase Op              `json:"hook_phase,omitempty"`
	Edit      stack.StateEdit `json:"edit,omitzero"`
	// Protect and Policies judge a plan that has changes.
	Protect  []string          `json:"protect,omitempty"`
	Policies []stack.PolicySet `json:"policies,omitempty"`
	// Background puts the run behind all others.
	Background bool `json:"background,omitempty"`
	// Doubted are addresses whose objects may exist although State lacks them.
	Doubted []string `json:"doubted,omitempty"`
	// PlanID is, for Apply and Recover, the ID of the run that made the plan.
	PlanID string `json:"plan_id,omitempty"`
	// ApplyID is, for Recover, the ID of the interrupted apply.
	ApplyID string `json:"apply_id,omitempty"`
	// AsIs has a Recover change nothing, since a person has seen to the state and the backend's lock.
	AsIs bool `json:"as_is,omitempty"`
	// Redact are regular expressions to mask in the log and the result.
	Redact []string `json:"redact,omitempty"`
}

// Source names a run's files by content.
type Source struct {
	// Repo is "host/owner/name".
	Repo   string `json:"repo"`
	Commit string `json:"commit"`
}

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Cancelled means that the run was stopped and Terraform ended in order.
	Cancelled Outcome = "cancelled"
	// Interrupted means that an apply ended and its state is not known to be saved.
	Interrupted Outcome = "interrupted"
)

// Result is what came of a run. Its text is masked and bounded in size.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Error is a line that names the cause, then any details such as diagnostics.
	Error string `json:"error,omitempty"`
	// Warnings are Sluice's own, one line each, fit for a public comment.
	Warnings []string `json:"warnings,omitempty"`

	EngineVersion string `json:"engine_version,omitempty"`
	// State is the identity confirmed after init; empty if it got no further.
	State stack.StateID `json:"state,omitempty"`
	// LocalState is set when the stack has no remote backend.
	LocalState bool `json:"local_state,omitempty"`
	// Resources counts the managed resources in the state before the run.
	Resources int `json:"resources,omitempty"`

	// Snapshot is the state as a Plan or an Inspect found it, or as an Apply left it. It is nil if that could not be read.
	Snapshot *stack.Snapshot `json:"snapshot,omitempty"`
	// Excluded is what a Terragrunt unit's config turned out to say. One that is left out of the Plan succeeds without a plan.
	Excluded stack.Exclusion `json:"excluded,omitzero"`
	// Outdated is set by an Apply that Failed before it changed anything, as something that its plan read has changed.
	Outdated bool `json:"outdated,omitempty"`
	// FailedAfter is set by an Apply that Succeeded: a line that names the step or hook that failed afterwards.
	FailedAfter string `json:"failed_after,omitempty"`

	// Phases are missing if the run's supervisor died or never started.
	Phases []Phase `json:"phases,omitempty"`

	// Plan is set by a Plan that succeeded.
	Plan *PlanResult `json:"plan,omitempty"`
	// Jobs is set by an Apply: what came of each job that its plan runs. One that
	// is missing did not start, unless the apply is Interrupted.
	Jobs []stack.JobRecord `json:"jobs,omitempty"`
	// RemovedJobs are the jobs that an Apply is known to have removed.
	RemovedJobs []string `json:"removed_jobs,omitempty"`
	// Orphans are the creates that got no answer in an apply that saved its state, as when a provider crashes.
	Orphans []stack.Orphan `json:"orphans,omitempty"`
	// Backup is the copy of the state from before an Import or a StateRm, from the data directory.
	Backup string `json:"backup,omitempty"`
	// Interruption is set by an Interrupted apply, if its journal can be read.
	Interruption *Interruption `json:"interruption,omitempty"`
	// Recovery is set by a Recover that succeeded.
	Recovery *Recovery `json:"recovery,omitempty"`
}

// PlanResult describes a saved plan.
type PlanResult struct {
	// Changes is also true for a plan that only imports, moves, forgets or sets outputs.
	Changes bool         `json:"changes"`
	Counts  stack.Counts `json:"counts"`
	// Digest is the same for two plans exactly when their resource and output
	// changes are: sensitive values included, unknown equal only to unknown,
	// data-source reads left out.
	Digest string `json:"digest"`
	// Code is sorted by name.
	Code []stack.Code `json:"code,omitempty"`
	// RunsCommands is set if the apply may run commands that no diff shows: provisioners, steps or Terragrunt's hooks.
	RunsCommands bool `json:"runs_commands,omitempty"`
	// Destroys and Replaces are resource addresses.
	Destroys []string `json:"destroys,omitempty"`
	Replaces []string `json:"replaces,omitempty"`
	// Mocked names the Terragrunt dependencies whose mock outputs went into the
	// plan. Such a plan cannot be applied.
	Mocked []string `json:"mocked,omitempty"`
	// Jobs are sorted by address. Their addresses are not masked, as they are compared.
	Jobs []stack.PlannedJob `json:"jobs,omitempty"`
	// OnlyCleanUp is set when the plan does nothing but clean finished jobs up.
	OnlyCleanUp bool `json:"only_clean_up,omitempty"`
	// UnmatchedJobs are the patterns of one_shot that match no resource.
	UnmatchedJobs []string `json:"unmatched_jobs,omitempty"`
	// CreatesDoubted are those of the spec's Doubted that the plan creates.
	CreatesDoubted []string        `json:"creates_doubted,omitempty"`
	Findings       []stack.Finding `json:"findings,omitempty"`
	// Opaque marks a workflow's plan that Sluice cannot read. It counts as having
	// changes, with no Counts, and its Diff and Digest are of what the steps printed.
	Opaque bool `json:"opaque,omitempty"`
	// Diff is Terraform's own text of the changes, with a mark where it was cut.
	Diff string `json:"diff,omitempty"`
}
