variable "cloud" { type = string }
variable "key" { type = string }
variable "born" { type = number }

locals {
  self = "module.item[\"${var.key}\"]"
}

resource "random_id" "this" {
  byte_length = 8
  keepers     = { key = var.key }
}

resource "local_file" "base" {
  filename = "${var.cloud}/${local.self}.local_file.base ${var.born}"
  content  = jsonencode({ of = "${local.self}.random_id.this", value = random_id.this.hex, until = var.born + 1 })
}

resource "local_file" "top" {
  filename = "${var.cloud}/${local.self}.local_file.top ${var.born}"
  content  = jsonencode({ of = "${local.self}.local_file.base", value = local_file.base.filename, until = var.born + 1 })
}
