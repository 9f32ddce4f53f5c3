apiVersion: apps/v1
kind: Deployment
metadata: {name: sluice}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
    spec:
      serviceAccountName: sluice
      # Keep it above SLUICE_DRAIN_TIMEOUT and the pause of preStop together.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
      containers:
        - name: sluice
          args: [serve]
          ports:
            - {name: http, containerPort: 4141}
          envFrom:
            - configMapRef: {name: sluice}
          env:
            - {name: SLUICE_DATABASE_URL_FILE, value: /run/secrets/database/database-url}
            - {name: SLUICE_ENCRYPTION_KEY_FILE, value: /run/secrets/database/encryption-key}
            - {name: SLUICE_DRAIN_TIMEOUT, value: 25s}
          # No forge resends a webhook, so the pod stays until the load balancer has let go of it.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: server, mountPath: /run/secrets/server, readOnly: true}
            - {name: database, mountPath: /run/secrets/database, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: server, secret: {secretName: sluice-server}}
        - {name: database, secret: {secretName: sluice-database}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sluice}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
