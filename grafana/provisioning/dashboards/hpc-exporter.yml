apiVersion: 1
providers:
  - name: hpc-exporter
    folder: HPC
    type: file
    options:
      path: /var/lib/grafana/dashboards
