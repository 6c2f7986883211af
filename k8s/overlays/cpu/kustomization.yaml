apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scaleda
resources:
  - ../../base
images:
  - name: scaleda
    newName: scaleda # where you pushed it
    newTag: 0.1.0
