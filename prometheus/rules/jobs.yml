# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-jobs
  rules:
  - alert: SlurmJobKilled
    expr: |-
      max by (cluster, job_id, name, user, account, partition, gpus) (
        label_replace(
          slurm_job_info{job="hpc-exporter"}
          * on (cluster, instance, job_id) group_left () (
            (
              slurm_job_exit_signal{job="hpc-exporter"} > 2 != 125
              or (slurm_job_exit_code{job="hpc-exporter"} >= 134 <= 139 != 138) - 128
            )
            and on (cluster, instance, job_id) slurm_job_state{job="hpc-exporter", state="failed"}
          )
          * on (cluster, instance, job_id) group_left (gpus) (
            count_values by (cluster, instance, job_id) ("gpus", sum by (cluster, instance, job_id) (slurm_job_gpus{job="hpc-exporter"}))
            or on (cluster, instance, job_id) group by (cluster, instance, job_id) (slurm_job_state{job="hpc-exporter", state="failed"})
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    keep_firing_for: 30m
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job was killed by a signal.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} was killed by signal {{ $value }} in partition {{ $labels.partition }}.{{ with $labels.gpus }} It held {{ . }} GPU{{ if ne . "1" }}s{{ end }}.{{ end }}
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjobkilled
  - alert: SlurmJobOutOfMemory
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="hpc-exporter"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (slurm_job_state{job="hpc-exporter", state="out_of_memory"}),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    keep_firing_for: 30m
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job ran out of memory.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} ran out of memory in partition {{ $labels.partition }}.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjoboutofmemory
  - alert: SlurmJobNodeFailure
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="hpc-exporter"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (slurm_job_state{job="hpc-exporter", state=~"node_fail|boot_fail"}),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    keep_firing_for: 30m
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job ended because its node failed.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} ended because a node failed in partition {{ $labels.partition }}.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjobnodefailure
  - alert: SlurmArrayFailing
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        sum by (cluster, instance, job_id, name, user, account, partition) (
          label_replace(
            slurm_job_info{job="hpc-exporter"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (
              slurm_job_state{job="hpc-exporter", state="failed"}
              and on (cluster, instance, job_id) slurm_job_info{job="hpc-exporter", array_job_id!=""}
              unless on (cluster, instance, job_id) (
                (
                  slurm_job_exit_signal{job="hpc-exporter"} > 2 != 125
                  or (slurm_job_exit_code{job="hpc-exporter"} >= 134 <= 139 != 138) - 128
                )
                and on (cluster, instance, job_id) slurm_job_state{job="hpc-exporter", state="failed"}
              )
            ),
            "job_id", "$1", "array_job_id", "(.+)"
          )
        )
      ) >= 10
    keep_firing_for: 30m
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Many tasks of an array failed.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} is an array, of which at least {{ $value }} tasks exited with an error.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmarrayfailing
  - alert: SlurmJobNearTimeLimit
    expr: |-
      min by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="hpc-exporter"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (
            (
              slurm_job_time_limit_seconds{job="hpc-exporter"} - on (cluster, instance, job_id) slurm_job_runtime_seconds{job="hpc-exporter"} < 1800 > 0
              and on (cluster, instance, job_id)
              slurm_job_runtime_seconds{job="hpc-exporter"} / slurm_job_time_limit_seconds{job="hpc-exporter"} > 0.9
            )
            * on (cluster, instance, job_id) group_left (user, account, partition)
            topk by (cluster, instance, job_id) (1, slurm_job_state{job="hpc-exporter", state="running"})
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job is about to reach its time limit.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} reaches its time limit in {{ $value | humanizeDuration }}.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjobneartimelimit
  - alert: SlurmJobNearMemoryLimit
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="hpc-exporter"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
            slurm_job:memory_efficiency:ratio > 0.95
            and on (cluster) hpc_exporter_usage_memory_info{job="hpc-exporter", figure="used", kind=~"resident|proportional|unshared|without_cache"}
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    for: 10m
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job uses nearly all of its memory.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} uses {{ $value | humanizePercentage }} of the memory that it holds.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjobnearmemorylimit
  - alert: SlurmJobGpusIdle
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="hpc-exporter"} * on (cluster, job_id) group_left () max by (cluster, job_id) (slurm_job:gpu_utilization:ratio < 0.02),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    for: 1h
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job holds GPUs that it does not use.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} keeps its GPUs {{ $value | humanizePercentage }} busy.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjobgpusidle
  - alert: SlurmJobCpusIdle
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="hpc-exporter"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
            slurm_job:cpu_efficiency:ratio < 0.1
            and on (cluster, job_id) slurm_job_cpus{job="hpc-exporter"} >= 8
            unless on (cluster, job_id) slurm_job_gpus{job="hpc-exporter"} > 0
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    for: 1h
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job holds CPUs that it does not use.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} keeps its CPUs {{ $value | humanizePercentage }} busy.
      page_url: http://localhost:9341/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmjobcpusidle
