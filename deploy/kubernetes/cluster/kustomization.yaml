apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# A directory for each pool of workers.
resources: [../base, server.yaml, default, production]
components: [../pod]
