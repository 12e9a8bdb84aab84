# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-jobs
  rules:
  - alert: SlurmJobKilled
    expr: |-
      max by (cluster, job_id, name, user, account, partition, gpus) (
        label_replace(
          slurm_job_info{job="@scrape_job@"}
          * on (cluster, instance, job_id) group_left () (
            (
              slurm_job_exit_signal{job="@scrape_job@"} > 2 != 125
              or (slurm_job_exit_code{job="@scrape_job@"} >= 134 <= 139 != 138) - 128
            )
            and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state="failed"}
          )
          * on (cluster, instance, job_id) group_left (gpus) (
            count_values by (cluster, instance, job_id) ("gpus", sum by (cluster, instance, job_id) (slurm_job_gpus{job="@scrape_job@"}))
            or on (cluster, instance, job_id) group by (cluster, instance, job_id) (slurm_job_state{job="@scrape_job@", state="failed"})
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job was killed by a signal.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} was killed by signal {{ $value }} in partition {{ $labels.partition }}.{{ with $labels.gpus }} It held {{ . }} GPU{{ if ne . "1" }}s{{ end }}.{{ end }}
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobkilled'
  - alert: SlurmJobOutOfMemory
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="@scrape_job@"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (slurm_job_state{job="@scrape_job@", state="out_of_memory"}),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job ran out of memory.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} ran out of memory in partition {{ $labels.partition }}.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjoboutofmemory'
  - alert: SlurmJobNodeFailure
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="@scrape_job@"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (slurm_job_state{job="@scrape_job@", state=~"node_fail|boot_fail"}),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job ended because its node failed.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} ended because a node failed in partition {{ $labels.partition }}.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobnodefailure'
  - alert: SlurmArrayFailing
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        sum by (cluster, instance, job_id, name, user, account, partition) (
          label_replace(
            slurm_job_info{job="@scrape_job@"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (
              slurm_job_state{job="@scrape_job@", state="failed"}
              and on (cluster, instance, job_id) slurm_job_info{job="@scrape_job@", array_job_id!=""}
              unless on (cluster, instance, job_id) (
                (
                  slurm_job_exit_signal{job="@scrape_job@"} > 2 != 125
                  or (slurm_job_exit_code{job="@scrape_job@"} >= 134 <= 139 != 138) - 128
                )
                and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state="failed"}
              )
            ),
            "job_id", "$1", "array_job_id", "(.+)"
          )
        )
      ) >= @array_failed_tasks@
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Many tasks of an array failed.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} is an array, of which at least {{ $value }} tasks exited with an error.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmarrayfailing'
  - alert: SlurmJobNearTimeLimit
    expr: |-
      min by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="@scrape_job@"} * on (cluster, instance, job_id) group_left () max by (cluster, instance, job_id) (
            (
              slurm_job_time_limit_seconds{job="@scrape_job@"} - on (cluster, instance, job_id) slurm_job_runtime_seconds{job="@scrape_job@"} < @job_time_left@ > 0
              and on (cluster, instance, job_id)
              slurm_job_runtime_seconds{job="@scrape_job@"} / slurm_job_time_limit_seconds{job="@scrape_job@"} > @job_time_used_share@
            )
            * on (cluster, instance, job_id) group_left (user, account, partition)
            topk by (cluster, instance, job_id) (1, slurm_job_state{job="@scrape_job@", state="running"})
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
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobneartimelimit'
  - alert: SlurmJobNearMemoryLimit
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
            slurm_job:memory_efficiency:ratio > @job_memory_share@
            and on (cluster) hpc_exporter_usage_memory_info{job="@scrape_job@", figure="used", kind=~"resident|proportional|unshared|without_cache"}
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    for: '@job_memory_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job uses nearly all of its memory.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} uses {{ $value | humanizePercentage }} of the memory that it holds.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobnearmemorylimit'
  - alert: SlurmJobGpusIdle
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (slurm_job:gpu_utilization:ratio < @idle_gpu_share@),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    for: '@idle_job_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job holds GPUs that it does not use.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} keeps its GPUs {{ $value | humanizePercentage }} busy.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobgpusidle'
  - alert: SlurmJobCpusIdle
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace(
          slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
            slurm_job:cpu_efficiency:ratio < @idle_cpu_share@
            and on (cluster, job_id) slurm_job_cpus{job="@scrape_job@"} >= @idle_job_cpus@
            unless on (cluster, job_id) slurm_job_gpus{job="@scrape_job@"} > 0
          ),
          "job_id", "$1", "array_job_id", "(.+)"
        )
      )
    for: '@idle_job_for:duration@'
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job holds CPUs that it does not use.
      description: Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} keeps its CPUs {{ $value | humanizePercentage }} busy.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobcpusidle'
