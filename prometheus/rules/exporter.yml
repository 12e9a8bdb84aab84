# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-exporter
  rules:
  - alert: HpcExporterDown
    expr: |-
      max by (cluster) (up{job="hpc-exporter"}) == 0
      or max(absent(up{job="hpc-exporter"}))
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Prometheus cannot scrape the exporter.
      description: No exporter{{ with $labels.cluster }} of cluster {{ . }}{{ end }} answers, or none has the job label that the rules expect.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexporterdown
  - alert: HpcExporterDown
    expr: |-
      max by (cluster, instance) (up{job="hpc-exporter"}) == 0
      and on (cluster) up{job="hpc-exporter"} == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Prometheus cannot scrape the exporter.
      description: Target {{ $labels.instance }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} does not answer; another still does.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexporterdown
  - alert: HpcExporterSourceDown
    expr: |-
      max by (cluster, source) (hpc_exporter_source_up{job="hpc-exporter", source=~"squeue|slurmrestd-jobs"}) == 0
      or (
        max by (cluster, source) (hpc_exporter_source_up{job="hpc-exporter", source=~"catalog:.*"}) == 0
        unless on (cluster) hpc_exporter_source_up{job="hpc-exporter", source=~"(catalog|manager|log):.*"} == 1
      )
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: A source gives no reading.
      description: Source {{ $labels.source }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is down, and nothing else lists its jobs or managers.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexportersourcedown
  - alert: HpcExporterSourceDown
    expr: |-
      max by (cluster, source) (hpc_exporter_source_up{job="hpc-exporter", source!~"manager:.*"}) == 0
      unless (
        max by (cluster, source) (hpc_exporter_source_up{job="hpc-exporter", source=~"squeue|slurmrestd-jobs"}) == 0
        or (
          max by (cluster, source) (hpc_exporter_source_up{job="hpc-exporter", source=~"catalog:.*"}) == 0
          unless on (cluster) hpc_exporter_source_up{job="hpc-exporter", source=~"(catalog|manager|log):.*"} == 1
        )
      )
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: A source gives no reading.
      description: Source {{ $labels.source }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is down, so its series are missing.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexportersourcedown
  - alert: HpcExporterSourceStale
    expr: |-
      min by (cluster, source) (
        time() - hpc_exporter_source_last_success_time_seconds{job="hpc-exporter"}
        and hpc_exporter_source_up{job="hpc-exporter", source!~"manager:.*|sstat|scontrol-job|slurmrestd-job"} == 1
      ) > 1800
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: A source's figures are old.
      description: Source {{ $labels.source }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} was last read {{ $value | humanizeDuration }} ago.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexportersourcestale
  - alert: HpcExporterPartialView
    expr: min by (cluster, source) (hpc_exporter_source_partial{job="hpc-exporter"}) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A source hides records from the exporter.
      description: Source {{ $labels.source }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} hides some records from the exporter's account, so totals are too low.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexporterpartialview
  - alert: HpcExporterNamesWithheld
    expr: min by (cluster) (hpc_exporter_names_withheld{job="hpc-exporter"}) == 1
    for: 15m
    labels:
      severity: info
    annotations:
      summary: Jobs and users have no series of their own.
      description: The exporter{{ with $labels.cluster }} of cluster {{ . }}{{ end }} withholds names, so no alert about a job can fire.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexporternameswithheld
  - alert: HpcExporterSeriesWithheld
    expr: min by (cluster, collector) (hpc_exporter_withheld{job="hpc-exporter", collector=~"node|limit"}) == 1
    for: 15m
    labels:
      severity: info
    annotations:
      summary: PrivateData keeps back series that alerts need.
      description: The exporter{{ with $labels.cluster }} of cluster {{ . }}{{ end }} withholds series of collector {{ $labels.collector }}, so some of its alerts cannot fire.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexporterserieswithheld
  - alert: HpcExporterClustersMixed
    expr: |-
      count by (cluster) (
        group by (cluster, cluster_name) (slurm_controller_info{job="hpc-exporter", cluster_name!=""})
      ) > 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Different clusters are taken for replicas of one.
      description: The targets{{ with $labels.cluster }} of cluster {{ . }}{{ end }} report {{ $value }} Slurm clusters:{{ range printf "group by (cluster_name) (slurm_controller_info{cluster=%q})" $labels.cluster | query | sortByLabel "cluster_name" }} {{ label "cluster_name" . | printf "%q" }}{{ end }}. Give each its own cluster label, or one will hide the figures and alerts of another.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexporterclustersmixed
  - alert: HpcExporterCollectorFailing
    expr: max by (cluster, instance, collector) (hpc_exporter_collector_success{job="hpc-exporter"}) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A fault in the exporter costs a collector's series.
      description: Collector {{ $labels.collector }} of {{ $labels.instance }} fails.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#hpcexportercollectorfailing
