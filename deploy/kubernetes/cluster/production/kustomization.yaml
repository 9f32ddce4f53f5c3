apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
nameSuffix: -production
labels:
  - {pairs: {sluice-pool: production}, includeSelectors: true}
patches:
  - path: credentials.yaml
