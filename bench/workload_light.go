package main

// These stacks use only what is built into Terraform, so that a few cores can keep many of them waiting.
const (
	lightModuleCode = `variable "name" {
  type = string
}

resource "terraform_data" "item" {
  count = 20
  input = { name = "${var.name}-${count.index}", value = %q }
}
`
	lightStackCode = `terraform {
  backend "http" {
    address = "%[1]s/state/%[2]s"
  }
}

data "terraform_remote_state" "slow" {
  backend = "http"
  config  = { address = "%[1]s/after/%[4]s?%[3]s" }
}

module "service" {
  source = "../../modules/service"
  name   = "${data.terraform_remote_state.slow.outputs.prefix}-%[3]s"
}
`
	remoteState = `{"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "bench",
"outputs": {"prefix": {"type": "string", "value": "bench"}}, "resources": []}`
)
