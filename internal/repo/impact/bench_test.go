package impact_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
)

// benchStack is a stack's files. No two stacks have one in common, so each is parsed.
var benchStack = files{
	"backend.tf": `terraform {
  required_version = ">= 1.5"
  backend "s3" {
    bucket = "acme-state"
    key    = "svc-@N/terraform.tfstate"
    region = "eu-west-1"
  }
}

provider "aws" {
  region = "eu-west-1"
}
`,
	"variables.tf": `variable "name" {
  description = "The name of the service"
  type        = string
  default     = "svc-@N"
}

variable "upstream" {
  type = string
}
`,
	"data.tf": `data "terraform_remote_state" "upstream" {
  backend = "s3"
  config = {
    bucket = "acme-state"
    key    = "${var.upstream}/terraform.tfstate"
    region = "eu-west-1"
  }
}

locals {
  policies = "${path.module}/../../../policies"
  tags     = { Service = "svc-@N" }
}
`,
	"main.tf": `module "service" {
  source    = "../../../modules/m@M"
  name      = var.name
  vpc_id    = data.terraform_remote_state.upstream.outputs.vpc_id
  user_data = templatefile("${path.module}/init.sh.tftpl", { name = var.name })
  tags      = local.tags
}

resource "aws_iam_policy" "svc_@N" {
  name   = "${var.name}-access"
  policy = file("${local.policies}/${var.name}.json")
}
`,
	"outputs.tf":          "output \"vpc_id\" {\n  description = \"The network of svc-@N\"\n  value       = module.service.vpc_id\n}\n",
	"terraform.tfvars":    "# svc-@N\nupstream = \"svc-@U\"\n",
	"init.sh.tftpl":       "#!/bin/sh\nhostnamectl set-hostname ${name}\nsystemctl start svc-@N\n",
	".terraform.lock.hcl": "provider \"registry.terraform.io/hashicorp/aws\" {\n  version = \"5.@N.0\"\n}\n",
	"README.md":           "# svc-@N\n",
}

const benchModule = `variable "name" {}
variable "vpc_id" {}
variable "user_data" {}
variable "tags" {}

resource "aws_instance" "m@M" {
  instance_type = "t3.micro"
  user_data     = var.user_data
  tags          = merge(var.tags, { Name = var.name, Policy = filemd5("${path.module}/../../policies/${var.name}.json") })
}
`

// benchTree has ten files for each stack, and a module for every twenty.
func benchTree(stacks int) wholeTree {
	tree := wholeTree{}
	for n := range stacks {
		fill := strings.NewReplacer("@N", strconv.Itoa(n), "@M", strconv.Itoa(n/20), "@U", strconv.Itoa(n/2)).Replace
		for name, content := range benchStack {
			tree.write(fill("envs/team-@M/svc-@N/"+name), fill(content))
		}
		tree.write(fill("policies/svc-@N.json"), fill(`{"Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "svc-@N/*"}]}`))
		tree.write(fill("modules/m@M/main.tf"), fill(benchModule))
	}
	return tree
}

// processorTime is that of this process and its finished children, which are git.
func processorTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if err := syscall.Getrusage(who, &usage); err != nil {
			b.Fatal(err)
		}
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// BenchmarkColdDiscovery goes from a commit to its stacks, inputs and graph, with empty caches.
func BenchmarkColdDiscovery(b *testing.B) {
	for _, stacks := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint("stacks=", stacks), func(b *testing.B) {
			im := newImporter(b)
			commit := im.commit(benchTree(stacks))[0]
			change := impact.Change{Repo: "example.com/acme/infra", Base: commit, Changed: commit, Result: commit, Trusted: commit}
			start := processorTime(b)
			for b.Loop() {
				report, err := impact.NewAnalyzer(nil).Analyze(b.Context(), im.repo, change)
				if err != nil {
					b.Fatal(err)
				}
				last := report.Stacks[len(report.Stacks)-1]
				if len(report.Stacks) != stacks || len(last.DependsOn) != 1 || last.Error != "" || len(last.Warnings) > 0 {
					b.Fatalf("found %d stacks, the last of them %+v", len(report.Stacks), last)
				}
			}
			b.ReportMetric((processorTime(b)-start).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}
