# Each pod follows @champion by itself, so a promotion needs no rollout. The service has no
# authentication, and so stays inside the cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: scaleda
          args: [scaleda, serve, "models:/topics@champion", --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: scaleda}
          # A new pod first compiles its kernels.
          startupProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          lifecycle:
            preStop:  # requests keep coming until the Service has heard that the pod is going
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: serve
spec:
  selector: {app: serve}
  ports:
    - port: 8000
