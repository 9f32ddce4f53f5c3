terraform {
  required_version = ">= 1.4"
}

variable "name" {
  type = string
}

resource "terraform_data" "service" {
  input = "${var.name} runs web:1.0"
}
