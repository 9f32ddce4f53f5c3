# Each generation creates, updates, deletes and replaces objects. The files in
# var.cloud are the record of what really happened: each is named after its own
# address and generation, and tells what Terraform knew when it wrote it.

variable "cloud" { type = string }
variable "marks" { type = string }
variable "generation" { type = number }
variable "pause" { type = string }

# An item is made in one generation, kept in the next, and deleted in the third.
module "item" {
  source   = "./item"
  for_each = { for pair in setproduct([var.generation - 1, var.generation], ["a", "b"]) : join("-", pair) => pair[0] }
  cloud    = var.cloud
  key      = each.key
  born     = each.value
}

resource "time_offset" "updated" {
  base_rfc3339 = "2020-01-01T00:00:00Z"
  offset_days  = var.generation
}

resource "random_password" "secret" {
  length  = 24
  special = false
  keepers = { generation = var.generation }
}

resource "random_id" "twin" {
  count       = 3
  byte_length = 8
  keepers     = { generation = var.generation }
}

resource "random_id" "provisioned" {
  byte_length = 8
  keepers     = { provisioned = var.generation }

  provisioner "local-exec" {
    working_dir = var.marks
    command     = ": > began-${var.generation}-${self.hex}; sleep 0.2; : > ended-${self.hex}"
  }
}

# Terraform makes this one itself, so no provider's answer can be recorded.
resource "terraform_data" "builtin" {
  triggers_replace = var.generation
}

resource "random_id" "swapped" {
  count       = 2
  byte_length = 8
  keepers     = { generation = var.generation, index = count.index }

  lifecycle {
    create_before_destroy = true
  }
}

resource "local_file" "swapped" {
  count    = 2
  filename = "${var.cloud}/local_file.swapped[${count.index}] ${var.generation}"
  content  = jsonencode({ of = "random_id.swapped[${count.index}]", value = random_id.swapped[count.index].hex, until = var.generation })

  lifecycle {
    create_before_destroy = true
  }
}

# Terraform saves a snapshot at the first change after a long pause.
resource "time_sleep" "pause" {
  create_duration = var.pause
  triggers        = { generation = var.generation }
}

resource "local_file" "updated" {
  filename = "${var.cloud}/local_file.updated ${var.generation}"
  content  = jsonencode({ of = "time_offset.updated", value = time_offset.updated.rfc3339, until = var.generation })
}

resource "local_file" "secret" {
  filename = "${var.cloud}/local_file.secret ${var.generation}"
  content  = jsonencode({ of = "random_password.secret", value = random_password.secret.result, until = var.generation })
}

resource "local_file" "provisioned" {
  filename = "${var.cloud}/local_file.provisioned ${var.generation}"
  content  = jsonencode({ of = "random_id.provisioned", value = random_id.provisioned.hex, until = var.generation })
}

resource "local_file" "builtin" {
  filename = "${var.cloud}/local_file.builtin ${var.generation}"
  content  = jsonencode({ of = "terraform_data.builtin", value = terraform_data.builtin.id, until = var.generation })
}

resource "local_file" "twin" {
  count      = 3
  filename   = "${var.cloud}/local_file.twin[${count.index}] ${var.generation}"
  content    = jsonencode({ of = "random_id.twin[${count.index}]", value = random_id.twin[count.index].hex, until = var.generation })
  depends_on = [time_sleep.pause]
}
