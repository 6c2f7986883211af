apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Training gets a GPU for each worker. Sharding and scoring stay on CPUs.
resources:
  - ../cpu
patches:
  - target: {kind: RayJob}
    patch: |
      - op: add
        path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu
        value: 1
      - op: add
        path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  - target: {kind: RayJob, name: train-logistic-lda}
    patch: |
      - op: replace
        path: /spec/entrypoint
        value: >-
          python jobs/train_logistic_lda.py s3://scaleda/datasets/posts
          --register topics --workers 4 --cpus-per-worker 2 --gpu
  - target: {kind: RayJob, name: train-tam}
    patch: |
      - op: replace
        path: /spec/entrypoint
        value: >-
          python jobs/train_tam.py s3://scaleda/datasets/posts
          --register topics-tam --workers 4 --cpus-per-worker 2 --gpu
