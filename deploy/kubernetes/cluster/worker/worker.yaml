apiVersion: v1
kind: ServiceAccount
metadata: {name: sluice-worker}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sluice-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: sluice-worker
      # Keep it above SLUICE_DRAIN_TIMEOUT.
      terminationGracePeriodSeconds: 1830
      containers:
        - name: sluice
          args: [worker]
          ports:
            - {name: http, containerPort: 4142}
          env:
            - name: SLUICE_POOLS
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['sluice-pool']"}
            - {name: SLUICE_DATABASE_URL_FILE, value: /run/secrets/database/database-url}
            - {name: SLUICE_ENCRYPTION_KEY_FILE, value: /run/secrets/database/encryption-key}
            - {name: SLUICE_DRAIN_TIMEOUT, value: 30m}
            - {name: SLUICE_CACHE_LIMIT, value: 10GB}
          # Sluice starts as many runs as fit the memory limit. The disk has no limit, which would evict a pod in mid-apply.
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: database, mountPath: /run/secrets/database, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: database, secret: {secretName: sluice-database}}
