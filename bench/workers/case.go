package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/forgetest"
	"github.com/sluice/sluice/internal/testtools"
	"github.com/sluice/sluice/vcs"
)

const (
	resourcesPerStack = 20
	modulePath        = "modules/service/main.tf"
	moduleCode        = `resource "terraform_data" "object" {
  count = %d
  input = %q
}
`
	// The built-in provider leaves the cores to Sluice.
	stackCode = `terraform {
  backend "http" {
    address = "%[1]s/state/%[2]d"
  }
}

data "terraform_remote_state" "slow" {
  backend = "http"
  config  = { address = "%[1]s/slow" }
}

module "service" {
  source = "../../modules/service"
}
`
)

func (b bench) slowAPI(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/slow" {
		http.NotFound(w, r)
		return
	}
	// Terraform asks twice for each read.
	time.Sleep(b.wait / 2)
	_, _ = fmt.Fprint(w, `{"version": 4, "serial": 1, "lineage": "slow", "terraform_version": "1.0.0"}`)
}

// measure starts an installation in dir, and prints what the pull request takes.
func (b bench) measure(ctx context.Context, dir string, workers int) (time.Duration, error) {
	api := httptest.NewServer(http.HandlerFunc(b.slowAPI))
	defer api.Close()
	forge, err := forgetest.NewGitHub(filepath.Join(dir, "forge"))
	if err != nil {
		return 0, err
	}
	defer forge.Close()
	postgres, err := testtools.NewPostgres(ctx, dir, "fsync=on", "full_page_writes=on", "shared_buffers=128MB")
	if err != nil {
		return 0, err
	}
	defer postgres.Close()
	databaseURL, err := postgres.CreateDatabase(ctx)
	if err != nil {
		return 0, err
	}

	account := forge.Account()
	daemons, addresses := make([]*exec.Cmd, 1+workers), make([]string, 1+workers)
	for i := range daemons {
		args := []string{"worker", "--parallel", fmt.Sprint(b.parallel)}
		if i == 0 {
			args = []string{
				"serve", "--repo-allowlist", "*", "--public-url", "http://sluice.test", "--api-token", "token-of-the-benchmark",
				"--github-url", account.URL, "--github-token", account.Token, "--github-webhook-secret", account.WebhookSecret,
			}
		}
		if daemons[i], addresses[i], err = b.start(ctx, filepath.Join(dir, fmt.Sprint(args[0], i)), databaseURL, args); err != nil {
			return 0, err
		}
		defer func() { _ = errors.Join(daemons[i].Process.Signal(syscall.SIGTERM), daemons[i].Wait()) }()
	}

	files := forgetest.Files{modulePath: fmt.Sprintf(moduleCode, resourcesPerStack, "one")}
	for n := range b.stacks {
		files[fmt.Sprintf("stacks/s%05d/main.tf", n)] = fmt.Sprintf(stackCode, api.URL, n)
	}
	repo, err := forge.NewRepo(ctx, forgetest.RepoOptions{Name: "fleet", Files: files, WebhookURL: "http://" + addresses[0] + "/events"})
	if err != nil {
		return 0, err
	}
	before, err := readCosts(ctx, databaseURL, daemons)
	if err != nil {
		return 0, err
	}
	took, err := b.plan(ctx, repo)
	if err != nil {
		return 0, err
	}
	after, err := readCosts(ctx, databaseURL, daemons)
	fmt.Printf("\nworkers: %d, all plans: %.1f s\n", workers, took.Seconds())
	after.print(before, b.stacks)
	return took, err
}

func (b bench) start(ctx context.Context, dir, databaseURL string, args []string) (*exec.Cmd, string, error) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, "", err
	}
	log, err := os.Create(dir + ".log")
	if err := errors.Join(err, free.Close()); err != nil {
		return nil, "", err
	}
	defer log.Close()
	address := free.Addr().String()
	daemon := exec.CommandContext(ctx, b.sluice, slices.Concat(args, []string{"--listen", address, "--data-dir", dir})...)
	daemon.Stderr, daemon.Env = log, []string{
		"PATH=" + b.tools + ":" + os.Getenv("PATH"), "HOME=" + dir + ".home", "CHECKPOINT_DISABLE=1",
		"SLUICE_DATABASE_URL=" + databaseURL, "SLUICE_ENCRYPTION_KEY=" + strings.Repeat("A", 43) + "=",
	}
	if err := errors.Join(os.Mkdir(dir+".home", 0o700), daemon.Start()); err != nil {
		return nil, "", err
	}
	for range 300 {
		if said, _ := os.ReadFile(log.Name()); strings.Contains(string(said), "msg=listening") {
			return daemon, address, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, "", errors.Join(fmt.Errorf("sluice %s did not start", args[0]), daemon.Process.Kill(), daemon.Wait())
}

// plan times a change to the module, from the opening to the final status.
func (b bench) plan(ctx context.Context, repo forgetest.Repo) (time.Duration, error) {
	if _, err := repo.Push(ctx, "change", forgetest.Files{modulePath: fmt.Sprintf(moduleCode, resourcesPerStack, "two")}); err != nil {
		return 0, err
	}
	begun := time.Now()
	number, err := repo.Open(ctx, forgetest.PullOptions{Branch: "change"})
	for ; err == nil; err = ctx.Err() {
		time.Sleep(250 * time.Millisecond)
		page, err := repo.See(ctx, number)
		state, totals := page.Statuses["sluice/plan"].State, fmt.Sprint(resourcesPerStack*b.stacks, " to add")
		switch {
		case err != nil:
			return 0, err
		case state == "" || state == vcs.Pending:
		case state != vcs.Success || len(page.Comments) != 1 || !strings.Contains(page.Comments[0].Body, totals):
			return 0, fmt.Errorf("want one comment with %q; the status is %s, with %.1000v", totals, state, page.Comments)
		default:
			return time.Since(begun), nil
		}
	}
	return 0, err
}
