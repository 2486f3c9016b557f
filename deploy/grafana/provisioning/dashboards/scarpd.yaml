apiVersion: 1
providers:
  - name: scarpd
    type: file
    options:
      path: /etc/grafana/dashboards
