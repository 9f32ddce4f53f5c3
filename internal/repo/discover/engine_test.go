package discover

import (
	"cmp"
	"testing"
)

func TestSignsOfAnEngine(t *testing.T) {
	const (
		tofuLock      = "provider \"registry.opentofu.org/hashicorp/aws\" {}\n"
		terraformLock = "provider \"registry.terraform.io/hashicorp/aws\" {}\n"
		both          = "terraform 1.5.7\nopentofu 1.11.5\n"
		conflict      = "; set engine in sluice.yaml to the one that wrote the state, tofu or terraform"
	)
	content, want := files{"sluice.yaml": "stacks: [{dir: settled/a, engine: tofu}]"}, map[string]string{}
	for dir, c := range map[string]struct {
		files files
		want  string
	}{
		"asdf":          {files{".tool-versions": "\ufeff# tools\r\nopentofu 1.11.5\r\n"}, "tofu"},
		"asdf-both":     {files{".tool-versions": both}, "terraform"},
		"asdf-nearer":   {files{".tool-versions": "opentofu 1.11.5", "a/.terraform-version": "1.5.7"}, "terraform"},
		"mise":          {files{"mise.toml": "\ufeff[tools]\r\nopentofu = \"1.11\"\r\n"}, "tofu"},
		"mise-config":   {files{".config/mise/config.toml": `tools."aqua:opentofu/opentofu" = { version = "1" }`}, "tofu"},
		"mise-task":     {files{".mise.toml": "[tasks]\ntofu = \"echo\""}, "terraform"},
		"mise-broken":   {files{"mise.toml": "\n[tools\nopentofu"}, "mise-broken/mise.toml:2: the file is not valid TOML"},
		"lock":          {files{"a/.terraform.lock.hcl": tofuLock}, "tofu"},
		"lock-header":   {files{"a/.terraform.lock.hcl": "# This file is maintained automatically by \"tofu init\".\n" + terraformLock}, "tofu"},
		"encryption":    {files{"a/y.tf": "terraform {\n  encryption {}\n}\n"}, "tofu"},
		"for_each":      {files{"a/y.tf": "provider \"aws\" {\n  for_each = {}\n}\n"}, "tofu"},
		"unit":          {files{"a/terragrunt.hcl": ""}, "terraform"},
		"unit-lock":     {files{"a/terragrunt.hcl": "", ".tool-versions": both, "a/.terraform.lock.hcl": tofuLock}, "tofu"},
		"unit-old-lock": {files{"a/terragrunt.hcl": "", ".tool-versions": both, "a/.terraform.lock.hcl": terraformLock}, "terraform"},
		"unit-both": {
			files{"a/terragrunt.hcl": "", ".tool-versions": both},
			"unit-both/.tool-versions, as Terragrunt prefers it, points to OpenTofu, but unit-both/.tool-versions to Terraform" + conflict,
		},
		"binary": {files{"a/terragrunt.hcl": `terraform_binary = "terraform"`, ".tool-versions": "opentofu 1.11.5"}, "terraform"},
		"wrapper": {
			files{"a/terragrunt.hcl": `terraform_binary = "./run"`},
			"wrapper/a/terragrunt.hcl:1: terraform_binary is not known to be terraform or tofu; set engine in sluice.yaml",
		},
		"mixed": {
			files{".tool-versions": "opentofu 1.11.5", "a/.terraform.lock.hcl": terraformLock},
			"mixed/.tool-versions points to OpenTofu, but mixed/a/.terraform.lock.hcl to Terraform" + conflict,
		},
		"settled": {files{".tool-versions": "opentofu 1.11.5", "a/.terraform.lock.hcl": terraformLock}, "tofu"},
		"callee": {
			files{"a/y.tf": calls("../m"), "m/x.tf": "", "m/y.tofu": resource},
			"callee/m/y.tofu is for OpenTofu, and Terraform would not read it; set engine in sluice.yaml, to tofu or terraform",
		},
	} {
		content[dir+"/a/x.tf"], want[dir+"/a"] = resource, c.want
		for name, text := range c.files {
			content[dir+"/"+name] = text
		}
	}
	equal(t, byName(t, content, func(s *Stack) string {
		return cmp.Or(s.Error, string(s.Engine))
	}), want)
}
