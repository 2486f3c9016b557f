# The compose file's Prometheus. For your own, copy the job and the rule file.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each pipeline, with all of its instances, and "scarpd" in its name.
  - job_name: scarpd
    static_configs:
      - targets: [scarpd:9464]
