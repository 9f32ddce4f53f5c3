apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
nameSuffix: -default
labels:
  - {pairs: {sluice-pool: default}, includeSelectors: true}
