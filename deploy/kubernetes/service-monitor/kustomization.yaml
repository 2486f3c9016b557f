# For clusters with the Prometheus Operator. List it under `components`, with either layout.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service-monitor.yaml
