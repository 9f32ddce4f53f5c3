# What each pool is made from.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml]
