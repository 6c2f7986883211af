# A small head that stays, and workers that exist only while a night is scored.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: nightly
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
    secretName: scaleda-ray
  enableInTreeAutoscaling: true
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
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      template:
        spec:
          securityContext: *pod
          containers:
            - name: worker
              image: scaleda
              envFrom: *environment
              securityContext: *container
              resources:
                requests: {cpu: 1, memory: 4Gi}
                limits: {memory: 4Gi}
---
# Not a RayCronJob, which has no concurrency policy. The submitter waits for its job, so Forbid keeps
# scheduled nights apart; the lease in --out does the same for any other run.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: 0 2 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: submit
              image: scaleda
              args: [
                ray, job, submit, --address, "http://nightly-head-svc:8265", --,
                python, jobs/nightly.py, "models:/topics@champion", "s3://scaleda/posts/date={date}",
                --out, "s3://scaleda/scores", --date, yesterday, --workers, "8",
              ]
              env:
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: scaleda-ray, key: auth_token}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                limits: {memory: 512Mi}
