apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: scaleda
          args: [
            mlflow, server, --host, 0.0.0.0, --port, "5000", --workers, "2",
            --allowed-hosts, "mlflow:5000,localhost:*,127.0.0.1:*",
            --backend-store-uri, "postgresql+psycopg2://mlflow@postgres/mlflow",
            --artifacts-destination, "s3://scaleda/artifacts",
          ]
          envFrom:
            - configMapRef: {name: scaleda}
            - secretRef: {name: scaleda-s3}
          env:
            # Its background jobs, which scaleda never uses, would treble its memory.
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: scaleda-postgres, key: password}
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports:
    - port: 5000
