# The two roles apart, so that the learner's pods never hold a credential that reads raw records.
# It needs the Secrets scarpd-perturb and scarpd-learn, each with the keys username and password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - perturb
  - learn
