stacks:
  - dir: flag
    one_shot:
      variable: jobs_enabled # The default name, so this entry is optional.
  - dir: listed
    one_shot:
      resources:
        - kubernetes_job_v1.migrate
