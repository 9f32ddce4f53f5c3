package forgetest

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/vcs"
)

type gitLabPipeline struct {
	ID      int64  `json:"id"`
	Project int64  `json:"project_id"`
	Ref     string `json:"ref"`
	SHA     string `json:"sha"`
}

type gitLabJob struct {
	ID          int64  `json:"id"`
	Name        string `json:"name"`
	Ref         string `json:"ref"`
	Status      string `json:"status"`
	Description string `json:"description"`
	Pipeline    int64  `json:"pipeline_id"`
}

var gitLabStates = map[string]vcs.StatusState{
	"pending": vcs.Pending, "running": vcs.Pending, "success": vcs.Success, "failed": vcs.Failure, "canceled": vcs.Failure,
}

func gitLabJobOf(s *status) gitLabJob {
	job := gitLabJob{ID: s.id, Name: s.Name, Ref: s.Branch, Status: string(s.State), Description: s.Description, Pipeline: s.pipeline}
	if s.running {
		job.Status = "running"
	} else if s.State == vcs.Failure {
		job.Status = "failed"
	}
	return job
}

func (r *repository) newestPipeline(matches func(pipeline) bool) (pipeline, bool) {
	for _, candidate := range slices.Backward(r.pipelines) {
		if matches(candidate) {
			return candidate, true
		}
	}
	return pipeline{}, false
}

// pipelineFor returns the newest pipeline of a commit and ref, or makes one.
func (r *repository) pipelineFor(commit, ref string) pipeline {
	found, ok := r.newestPipeline(func(l pipeline) bool { return l.commit == commit && l.ref == ref })
	if !ok {
		found = pipeline{id: r.world.nextID(), ref: ref, commit: commit}
		r.pipelines = append(r.pipelines, found)
	}
	return found
}

func (g *gitLab) headPipeline(r *repository, p *pull) (pipeline, bool) {
	return r.newestPipeline(func(l pipeline) bool {
		return l.commit == p.head && (l.ref == g.pullRef(p.number) || l.ref == p.Branch && !p.fromFork())
	})
}

// requiredPipeline is the head pipeline's state, or success where none is required.
func (g *gitLab) requiredPipeline(r *repository, p *pull) vcs.StatusState {
	if len(r.rules(p).Statuses) == 0 {
		return vcs.Success
	}
	head, ok := g.headPipeline(r, p)
	if !ok {
		return vcs.Failure
	}
	state := vcs.Success
	for _, s := range r.newestStatuses(p.head) {
		if s.pipeline == head.id && s.State != vcs.Success && state != vcs.Pending {
			state = s.State
		}
	}
	return state
}

func (g *gitLab) checksPass(r *repository, p *pull) bool {
	return g.requiredPipeline(r, p) == vcs.Success
}

// reportStatus puts CI's jobs in a merge request pipeline, so CI that starts
// after Sluice's first status splits the two, as it does on GitLab.
func (g *gitLab) reportStatus(r *repository, p *pull, s vcs.Status) error {
	_, err := g.file(r, r.pipelineFor(p.head, g.pullRef(p.number)), s, false)
	return err
}

var errTransition = errors.New("Cannot transition status via :enqueue or :run") //nolint:staticcheck // GitLab's own words.

// file reuses an open job of the same name, and starts a new one after a final state.
func (g *gitLab) file(r *repository, in pipeline, s vcs.Status, running bool) (*status, error) {
	s.Branch = in.ref
	for _, job := range r.newestStatuses(s.Commit) {
		if job.pipeline != in.id || job.Name != s.Name || job.State != vcs.Pending {
			continue
		}
		if s.State == vcs.Pending && (job.running || !running) {
			return nil, errTransition
		}
		job.Status, job.running = s, running
		return job, nil
	}
	job := &status{Status: s, id: g.nextID(), pipeline: in.id, running: running}
	r.statuses = append(r.statuses, job)
	return job, nil
}

func (g *gitLab) createStatus(c call) {
	var request struct {
		State       string `json:"state"`
		Name        string `json:"name"`
		Ref         string `json:"ref"`
		Description string `json:"description"`
		URL         string `json:"target_url"`
		Pipeline    int64  `json:"pipeline_id"`
	}
	if !c.read(&request) {
		return
	}
	r, commit := c.repo, c.PathValue("sha")
	state, known := gitLabStates[request.State]
	if !known || max(utf8.RuneCountInString(request.Description), len(request.URL), len(request.Ref), len(request.Name)) > 255 {
		c.refuse(http.StatusBadRequest, "400 Bad request - a field is invalid or too long")
		return
	}
	in, found := r.newestPipeline(func(l pipeline) bool {
		return l.commit == commit && l.ref == cmp.Or(request.Ref, l.ref) && l.id == cmp.Or(request.Pipeline, l.id)
	})
	if !found {
		if request.Pipeline != 0 || request.Ref == "" || !r.hasCommit(c.Context(), commit) {
			c.refuse(http.StatusNotFound, "404 Pipeline for pipeline_id, sha and ref Not Found")
			return
		}
		in = r.pipelineFor(commit, request.Ref)
	}
	s := vcs.Status{Commit: commit, Name: request.Name, State: state, Description: request.Description, URL: request.URL}
	job, err := g.file(r, in, s, request.State == "running")
	if err != nil {
		c.refuse(http.StatusBadRequest, err.Error())
		return
	}
	c.answer(http.StatusCreated, gitLabJobOf(job))
}

func (*gitLab) listStatuses(c call) {
	name := c.URL.Query().Get("name")
	jobs := slices.DeleteFunc(c.repo.newestStatuses(c.PathValue("sha")), func(s *status) bool { return name != "" && s.Name != name })
	c.answer(http.StatusOK, convertAll(pageOf(c, gitLabPageSize, jobs), gitLabJobOf))
}
