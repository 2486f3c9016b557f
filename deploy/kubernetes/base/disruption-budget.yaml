apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scarpd
spec:
  maxUnavailable: 1
  # A broker's outage makes every pod unready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: scarpd
