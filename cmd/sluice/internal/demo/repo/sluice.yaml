defaults:
  # The demo has no cloud to keep a state in, so Sluice keeps it.
  local_state: true
