variable "item" {}

locals {
  yaml = <<-TEXT
    items:
      - kept
      - ${var.item}
    - top
    EOT
    + plus
    ~ tilde
  TEXT
}

resource "terraform_data" "changed" {
  triggers_replace = {
    a_string = "${var.item} <<-EOT"
    b_text   = local.yaml
    c_list   = [local.yaml]
    d_json   = jsonencode({ text = local.yaml })
    e_after  = var.item
  }
}

resource "terraform_data" "swapped" {
  for_each         = toset([var.item])
  triggers_replace = "- whole\n  - nested\n"
}
