package api

import (
	"net/url"
	"strconv"

	"github.com/sluice/sluice/internal/stack"
)

// PullRef names a pull request. Lists of history leave out all but Repo and Number.
type PullRef struct {
	// Repo is "host/owner/name".
	Repo string `json:"repo"`
	// Number is zero for a run of no pull request, such as a check for drift.
	Number int    `json:"number"`
	Title  string `json:"title,omitempty"`
	Author string `json:"author,omitempty"`
	// URL is its page on the forge.
	URL string `json:"url,omitempty"`
}

func (p PullRef) String() string {
	if p.Number == 0 {
		return p.Repo
	}
	return p.Repo + "#" + strconv.Itoa(p.Number)
}

// Path leads from the server's root, or from /api/v1, to the pull request.
func (p PullRef) Path() string {
	return (&url.URL{Path: "/pulls/" + p.Repo + "/" + strconv.Itoa(p.Number)}).EscapedPath()
}

// PullSummary is a pull request in a list.
type PullSummary struct {
	PullRef
	// State is "open", "closed" or "merged".
	State      string `json:"state"`
	Head       string `json:"head"`
	HeadBranch string `json:"head_branch"`
	BaseBranch string `json:"base_branch"`
	// Settled of its Total stacks are applied or have no changes.
	Settled int `json:"settled"`
	Total   int `json:"total"`
}

// Pull is all that the live comment shows, uncut, but for the diffs, which are with the runs.
type Pull struct {
	PullSummary
	// Problem is why it cannot be planned.
	Problem string   `json:"problem,omitempty"`
	Notices []string `json:"notices,omitempty"`
	// Stacks come after those that they depend on.
	Stacks    []PullStack `json:"stacks"`
	Unclaimed []string    `json:"unclaimed,omitempty"`
	// Next is what is still needed to apply. Commands in it stand between backticks.
	Next []string `json:"next"`
}

// PullStack is an affected stack.
type PullStack struct {
	Name string `json:"name"`
	// State is the comment's word for it, such as "planned" or "apply failed".
	State string `json:"state"`
	Note  string `json:"note,omitempty"`
	// After names the affected stacks that are applied first.
	After    []string      `json:"after,omitempty"`
	Counts   *stack.Counts `json:"counts,omitempty"`
	Destroys []string      `json:"destroys,omitempty"`
	Replaces []string      `json:"replaces,omitempty"`
	Error    string        `json:"error,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
	// Findings has a sentence on each finding of a policy.
	Findings []string `json:"findings,omitempty"`
	// Jobs has a sentence on each one-shot job.
	Jobs    []string       `json:"jobs,omitempty"`
	Orphans []stack.Orphan `json:"orphans,omitempty"`
	// CreatesOrphans are the addresses of those that the plan creates again.
	CreatesOrphans []string      `json:"creates_orphans,omitempty"`
	Interruption   *Interruption `json:"interruption,omitempty"`
	Because        []string      `json:"because,omitempty"`
	Engine         string        `json:"engine,omitempty"`
	Flags          []string      `json:"flags,omitempty"`
	// Run is its newest run.
	Run string `json:"run,omitempty"`
}

// Interruption is how far an interrupted apply got.
type Interruption struct {
	InFlight   []Step `json:"in_flight"`
	Finished   []Step `json:"finished"`
	NotStarted []Step `json:"not_started"`
}

// Step is one action on one object.
type Step struct {
	Action  string `json:"action"`
	Address string `json:"address"`
	Failed  bool   `json:"failed,omitempty"`
}
