apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      # The links of a Service named sluice are SLUICE_* variables, which Sluice reads as flags.
      enableServiceLinks: false
      # A pull request's code can read what is mounted, but for the server's own secret files.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        # Otherwise each mount opens every plan and state to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sluice
          image: sluice
          env:
            # Below the volume's root, which Sluice does not own. Saved plans need the same path on all workers.
            - {name: SLUICE_DATA_DIR, value: /var/lib/sluice/data}
            - {name: SLUICE_LOG_FORMAT, value: json}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          # Patient, since a restart interrupts applies.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/sluice}
            - {name: home, mountPath: /home/sluice}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
