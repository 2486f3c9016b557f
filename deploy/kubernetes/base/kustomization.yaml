# Both roles in one StatefulSet. It needs a Secret named scarpd, with the keys username and password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml
  - disruption-budget.yaml

labels:
  - pairs:
      app.kubernetes.io/name: scarpd
    includeSelectors: true

# The generated name ends in a hash, so a change of settings rolls the pods.
configMapGenerator:
  - name: scarpd
    files:
      - scarpd.toml
