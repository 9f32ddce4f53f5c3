apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, server.yaml]
components: [../pod]
patches:
  # A server that drains is not ready, but still stores webhooks, and there is no other to take them.
  - patch: '{apiVersion: v1, kind: Service, metadata: {name: sluice}, spec: {publishNotReadyAddresses: true}}'
