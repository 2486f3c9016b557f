apiVersion: v1
kind: Service
metadata:
  name: scarpd
spec:
  clusterIP: None
  # A pod that is not ready is the one whose metrics are wanted most.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 9464
      targetPort: http
