apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train-logistic-lda
spec:
  suspend: true # until the dataset is there
  entrypoint: >-
    python jobs/train_logistic_lda.py s3://scaleda/datasets/posts
    --register topics --workers 4 --cpus-per-worker 2
  submissionMode: HTTPMode
  backoffLimit: 2 # a new cluster resumes from the checkpoint
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &pod
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: scaleda
              envFrom: &environment
                - configMapRef: {name: scaleda}
                - secretRef: {name: scaleda-s3}
              securityContext: &container
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 2, memory: 8Gi}
                limits: {memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        template:
          spec:
            securityContext: *pod
            containers:
              - name: worker
                image: scaleda
                envFrom: *environment
                securityContext: *container
                resources:
                  requests: {cpu: 2, memory: 6Gi}
                  limits: {memory: 6Gi}
