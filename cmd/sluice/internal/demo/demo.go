// Package demo takes a pull request from plan to apply on a GitHub double, with
// the real server, real git and real Terraform.
package demo

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

//go:embed repo
var embedded embed.FS

const (
	branch     = "upgrade-web"
	moduleFile = "modules/service/main.tf"
)

// Demo is one pull request, and the people who act on it.
type Demo struct {
	repo   forgetest.Repo
	out    io.Writer
	number int
	module string
	pushes int
	// printed holds the text of each comment as it was last shown.
	printed map[int64]string
}

// New makes the repository, whose webhooks go to webhookURL.
func New(ctx context.Context, forge forgetest.World, webhookURL string, out io.Writer) (*Demo, error) {
	files := forgetest.Files{}
	err := fs.WalkDir(embedded, "repo", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := embedded.ReadFile(path)
		files[strings.TrimPrefix(path, "repo/")] = string(content)
		return err
	})
	if err != nil {
		return nil, err
	}
	repo, err := forge.NewRepo(ctx, forgetest.RepoOptions{Name: "infra", Files: files, WebhookURL: webhookURL})
	return &Demo{repo: repo, out: out, module: files[moduleFile], printed: map[int64]string{}}, err
}

// Play opens the pull request, approves its plans and applies them. It fails
// unless all of that worked.
func (d *Demo) Play(ctx context.Context) error {
	d.narrate("%s changes a module that two stacks use, and opens a pull request.", forgetest.Author)
	if err := d.push(ctx); err != nil {
		return err
	}
	var err error
	if d.number, err = d.repo.Open(ctx, forgetest.PullOptions{Branch: branch}); err != nil {
		return err
	}
	page, err := d.show(ctx, planned)
	if err != nil {
		return err
	}
	if page.Statuses[planStatus].State != vcs.Success {
		return errors.New("the plan failed")
	}

	d.narrate("%s approves.", forgetest.Reviewer)
	if err := d.repo.Approve(ctx, d.number, forgetest.Reviewer); err != nil {
		return err
	}
	d.narrate("%s comments: apply", forgetest.Author)
	id, err := d.repo.Comment(ctx, d.number, forgetest.Author, "apply")
	if err != nil {
		return err
	}
	if page, err = d.show(ctx, answered(id)); err != nil {
		return err
	}
	if page.Statuses[applyStatus].State != vcs.Success {
		return errors.New("the apply failed")
	}
	return nil
}

func (d *Demo) push(ctx context.Context) error {
	d.pushes++
	changed := strings.Replace(d.module, "web:1.0", fmt.Sprintf("web:1.%d", d.pushes), 1)
	_, err := d.repo.Push(ctx, branch, forgetest.Files{moduleFile: changed})
	return err
}

func (d *Demo) narrate(format string, who string) {
	_, _ = fmt.Fprintf(d.out, "\n▶ "+format+"\n", who)
}
