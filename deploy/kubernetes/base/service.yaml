apiVersion: v1
kind: Service
metadata: {name: sluice}
spec:
  selector: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: sluice}
