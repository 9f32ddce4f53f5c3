# What stands around the server in both shapes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [service.yaml]
configMapGenerator:
  - name: sluice
    literals:
      - SLUICE_PUBLIC_URL=https://sluice.example.com
      - SLUICE_REPO_ALLOWLIST=github.com/acme/*
      - SLUICE_GITHUB_TOKEN_FILE=/run/secrets/server/github-token
      - SLUICE_GITHUB_WEBHOOK_SECRET_FILE=/run/secrets/server/github-webhook-secret
      - SLUICE_API_TOKEN_FILE=/run/secrets/server/api-token
