terraform {
  required_providers {
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = "~> 3.1"
    }
  }
}

# KUBE_CONFIG_PATH, or KUBE_HOST and KUBE_TOKEN, choose the cluster.
provider "kubernetes" {}

variable "namespace" {
  type    = string
  default = "default"
}

variable "log_level" {
  type    = string
  default = "info"
}

variable "wait_for_completion" {
  description = "Whether the apply waits for the job, and fails if the job does."
  type        = bool
  default     = true
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "listed-settings"
    namespace = var.namespace
  }
  data = {
    log_level = var.log_level
  }
}

resource "kubernetes_job_v1" "migrate" {
  metadata {
    name      = "listed-migrate"
    namespace = var.namespace
  }
  spec {
    backoff_limit = 0
    # The cluster deletes the finished job, so plain Terraform would run it again.
    ttl_seconds_after_finished = 600
    template {
      metadata {}
      spec {
        restart_policy = "Never"
        container {
          name    = "migrate"
          image   = "busybox:1.37"
          command = ["echo", "migrating"]
        }
      }
    }
  }
  wait_for_completion = var.wait_for_completion
}
