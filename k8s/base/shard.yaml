apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: shard
spec:
  type: Python
  mode: cluster
  image: scaleda
  sparkVersion: 4.3.0
  mainApplicationFile: local:///opt/scaleda/jobs/shard.py
  arguments: [
    "s3://scaleda/labelled-posts", --text, text, --group, author, --id, id, --label, topic,
    --out, "s3://scaleda/datasets/posts", --overwrite,
  ]
  restartPolicy: {type: OnFailure, onFailureRetries: 2, onFailureRetryInterval: 30}
  driver:
    serviceAccount: spark
    cores: 1
    memory: 2g
    envFrom: &environment
      - configMapRef: {name: scaleda}
      - secretRef: {name: scaleda-s3}
    podSecurityContext: &pod
      runAsNonRoot: true
      runAsUser: 1000
      seccompProfile: {type: RuntimeDefault}
    securityContext: &container
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  executor:
    instances: 4
    cores: 2
    memory: 2g
    memoryOverhead: 4g # the work is done in Python, outside the JVM
    envFrom: *environment
    podSecurityContext: *pod
    securityContext: *container
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [create, get, list, watch, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spark}
subjects:
  - {kind: ServiceAccount, name: spark}
