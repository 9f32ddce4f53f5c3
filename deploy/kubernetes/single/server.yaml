apiVersion: apps/v1
kind: StatefulSet
metadata: {name: sluice}
spec:
  # One server uses a data directory at a time. For more, use the cluster.
  replicas: 1
  serviceName: sluice
  selector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
    spec:
      serviceAccountName: sluice
      # Keep it above SLUICE_DRAIN_TIMEOUT.
      terminationGracePeriodSeconds: 1830
      containers:
        - name: sluice
          args: [serve]
          ports:
            - {name: http, containerPort: 4141}
          envFrom:
            - configMapRef: {name: sluice}
          env:
            - {name: SLUICE_DRAIN_TIMEOUT, value: 30m}
          # Sluice starts as many runs as fit the limit.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: server, mountPath: /run/secrets/server, readOnly: true}
      volumes:
        - {name: server, secret: {secretName: sluice-server}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
