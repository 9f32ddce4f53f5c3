package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/testing/forgetest"
)

const slowCall = 5 * time.Second

// workload is a fleet of stacks that share one module of 20 resources.
type workload struct {
	stacks int
	// slow adds a data source whose API takes slowCall to answer.
	slow bool
	// light stacks need no provider, and read a remote state that takes wait to come.
	light bool
	wait  time.Duration
}

const (
	modulePath = "modules/service/main.tf"
	moduleCode = `variable "name" {
  type = string
}

resource "aws_sqs_queue" "queue" {
  count = 10
  name  = "${var.name}-${count.index}"
}

resource "aws_ssm_parameter" "parameter" {
  count = 10
  name  = "/${var.name}/${count.index}"
  type  = "String"
  value = %q
}
`
	requirements = `terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "6.46.0"
    }
  }
}
`
	stackCode = requirements + `
terraform {
  backend "http" {
    address = "%[1]s/state/%[2]s"
  }
}

provider "aws" {
  region                      = "us-east-1"
  access_key                  = "dummy"
  secret_key                  = "dummy"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}

module "service" {
  source = "../../modules/service"
  name   = %[3]q
}
`
)

func stackDir(n int) string { return fmt.Sprintf("stacks/s%03d", n) }

func (w workload) module(value string) string {
	if w.light {
		return fmt.Sprintf(lightModuleCode, value)
	}
	return fmt.Sprintf(moduleCode, value)
}

func (w workload) stack(a *api, n int, name string) string {
	if w.light {
		return fmt.Sprintf(lightStackCode, a.URL, stackDir(n), name, w.wait)
	}
	code := fmt.Sprintf(stackCode, a.URL, stackDir(n), name)
	if w.slow {
		code += "\ndata \"aws_caller_identity\" \"slow\" {}\n"
	}
	return code
}

func (w workload) files(a *api) forgetest.Files {
	files := forgetest.Files{modulePath: w.module("one")}
	for n := range w.stacks {
		files[stackDir(n)+"/main.tf"] = w.stack(a, n, filepath.Base(stackDir(n)))
		if !w.light {
			files[stackDir(n)+"/.terraform.lock.hcl"] = a.lockFile
		}
	}
	return files
}

// api is the empty backend and the slow cloud, on loopback, and what a run needs to reach them.
type api struct {
	*httptest.Server
	environ  []string
	lockFile string
	// asked has the stacks that have waited for the remote state, which a plan reads more than once.
	asked *sync.Map
}

func newAPI(b *bench) (*api, error) {
	asked := new(sync.Map)
	a := &api{asked: asked, Server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/state/") {
			http.NotFound(w, r)
			return
		}
		if wait, err := time.ParseDuration(strings.TrimPrefix(r.URL.Path, "/after/")); err == nil {
			if _, again := asked.LoadOrStore(r.URL.RawQuery, true); !again {
				time.Sleep(wait)
			}
			_, _ = fmt.Fprint(w, remoteState)
			return
		}
		time.Sleep(slowCall)
		_, _ = fmt.Fprint(w, `<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::123456789012:user/bench</Arn>
<UserId>bench</UserId><Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>`)
	}))}
	home := filepath.Join(b.scratch, "home")
	a.environ = []string{
		"HOME=" + home, "PATH=" + b.tools + ":" + os.Getenv("PATH"), "TF_CLI_CONFIG_FILE=" + filepath.Join(home, "terraformrc"),
		"CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=" + a.URL,
	}
	err := writeFiles(home, forgetest.Files{
		"terraformrc":  fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", b.mirror),
		"lock/main.tf": requirements,
	})
	return a, err
}

// lockProvider also brings the provider into the page cache, for every case alike.
func (a *api) lockProvider(ctx context.Context, b *bench) error {
	dir := filepath.Join(b.scratch, "home", "lock")
	if _, err := a.terraform(ctx, b, dir, "init"); err != nil {
		return err
	}
	lock, err := os.ReadFile(filepath.Join(dir, ".terraform.lock.hcl"))
	a.lockFile = string(lock)
	return err
}

func (a *api) terraform(ctx context.Context, b *bench, dir, verb string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(b.tools, "terraform"), verb, "-no-color", "-input=false")
	cmd.Dir, cmd.Env = dir, a.environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("terraform %s: %w\n%s", verb, err, out)
	}
	return string(out), nil
}

func writeFiles(root string, files forgetest.Files) error {
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
