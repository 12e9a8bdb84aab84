# An example to adapt. The rules select job="hpc-exporter".
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules/*.yml
  # - optional/vpenso.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [localhost:9093]

scrape_configs:
  # Targets with the same `cluster`, or with none, count as replicas of one exporter.
  # Give each cluster its own name.
  - job_name: "hpc-exporter"
    static_configs:
      - targets: [localhost:9341]
    # Named clusters, and managers given with --workqueue.probe-manager.
    http_sd_configs:
      - url: http://localhost:9341/sd
    relabel_configs:
      # Named clusters come with their own label.
      - {source_labels: [cluster], regex: "", target_label: cluster, replacement: main}

  # One job in full, for the Job dashboard: put its id in `targets`.
  - job_name: "hpc-exporter-probe"
    metrics_path: /probe
    static_configs:
      - targets: []  # such as ["133753"]
        labels: {cluster: main, job: "hpc-exporter"}
    relabel_configs:
      - {source_labels: [__address__], target_label: __param_job}
      - {source_labels: [__address__], target_label: instance, replacement: job-$1}
      - {target_label: __address__, replacement: "localhost:9341"}
