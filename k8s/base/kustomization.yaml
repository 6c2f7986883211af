apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
  - postgres.yaml
  - mlflow.yaml
  - shard.yaml
  - train-logistic-lda.yaml
  - train-tam.yaml
  - nightly.yaml
  - serve.yaml
configurations:
  - images.yaml
