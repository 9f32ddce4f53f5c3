package console

import (
	"context"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/server/internal/present"
	"github.com/sluice/sluice/vcs"
)

func summaryOf(p *store.Pull) api.PullSummary {
	return api.PullSummary{
		PullRef: refOf(p), State: string(p.State), Head: p.Head, HeadBranch: p.HeadBranch, BaseBranch: p.BaseBranch,
		Settled: decide.Settled(p), Total: len(p.Stacks),
	}
}

// Pulls implements api.Service.
func (c *Console) Pulls(ctx context.Context) (pulls []api.PullSummary, err error) {
	err = c.Store.View(ctx, func(tx store.Tx) {
		pulls = []api.PullSummary{}
		for _, id := range tx.ActivePulls() {
			if p := tx.Pull(id); p.State != "" && !p.Finished && !p.Ignored {
				pulls = append(pulls, summaryOf(p))
			}
		}
	})
	return pulls, err
}

// Pull implements api.Service.
func (c *Console) Pull(ctx context.Context, id vcs.PullID) (api.Pull, error) {
	var p *store.Pull
	var view comment.View
	err := c.Store.View(ctx, func(tx store.Tx) {
		p = tx.Pull(id)
		view = present.View(tx, p, c.Style(id.Repo.Host))
	})
	if err != nil {
		return api.Pull{}, err
	}
	if p.State == "" {
		return api.Pull{}, refusal(api.ErrNotFound, "Sluice knows no such pull request.")
	}
	mask := masking(c.maskFor(p))
	pull := api.Pull{
		PullSummary: summaryOf(p), Problem: mask(view.Problem), Notices: mask.sentences(view.Notices),
		Stacks: []api.PullStack{}, Unclaimed: view.Unclaimed, Next: mask.sentences(view.Next),
	}
	rows := map[string]comment.Row{}
	for _, row := range view.Stacks {
		rows[row.Name] = row
	}
	for _, s := range decide.InOrder(p) {
		if row, shown := rows[s.Name]; shown {
			pull.Stacks = append(pull.Stacks, stackOf(s, row, mask))
		}
	}
	return pull, nil
}

func stackOf(s *store.Stack, row comment.Row, mask masking) api.PullStack {
	shown := api.PullStack{
		Name: s.Name, Run: row.Run, State: string(row.State), Note: mask(row.Note.Plain), After: s.After, Counts: row.Counts,
		Destroys: mask.each(row.Destroys), Replaces: mask.each(row.Replaces), Error: mask(row.Error), Warnings: mask.each(row.Warnings),
		Orphans: row.Orphans, CreatesOrphans: mask.each(row.CreatesOrphans), Because: row.Because, Engine: row.Engine, Flags: mask.each(row.Flags),
	}
	if p := row.Progress; p != nil {
		shown.Interruption = &api.Interruption{InFlight: mask.steps(p.InFlight), Finished: mask.steps(p.Finished), NotStarted: mask.steps(p.NotStarted)}
	}
	for _, finding := range row.Findings {
		shown.Findings = append(shown.Findings, mask(finding.Plain()))
	}
	for _, job := range row.Jobs {
		shown.Jobs = append(shown.Jobs, mask("`"+job.Address+"` "+job.Note.Plain+"."))
	}
	return shown
}

type masking func(string) string

func (mask masking) each(texts []string) []string {
	masked := make([]string, len(texts))
	for i, text := range texts {
		masked[i] = mask(text)
	}
	return masked
}

func (mask masking) sentences(all []comment.Phrase) []string {
	masked := make([]string, len(all))
	for i, sentence := range all {
		masked[i] = mask(sentence.Plain)
	}
	return masked
}

func (mask masking) steps(all []comment.Step) []api.Step {
	masked := make([]api.Step, len(all))
	for i, step := range all {
		masked[i] = api.Step{Action: step.Action, Address: mask(step.Address), Failed: step.Failed}
	}
	return masked
}
