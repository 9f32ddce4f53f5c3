# Only this pool mounts the secret. Bind a cloud role to its ServiceAccount, sluice-worker-production.
apiVersion: apps/v1
kind: Deployment
metadata: {name: sluice-worker}
spec:
  template:
    spec:
      containers:
        - name: sluice
          env:
            - {name: SLUICE_CONFIG, value: /run/secrets/pool/worker.yaml}
          volumeMounts:
            - {name: pool, mountPath: /run/secrets/pool, readOnly: true}
      volumes:
        - {name: pool, secret: {secretName: sluice-production}}
