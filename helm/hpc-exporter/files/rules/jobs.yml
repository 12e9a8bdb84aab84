# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-jobs
  rules:
  - record: slurm_job:bad_ending:info
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition, ending) (
        slurm_job_info{job="@scrape_job@"} * on (cluster, instance, job_id) group_left (ending) (
          label_replace(max by (cluster, instance, job_id) (
              slurm_job_cause_info{job="@scrape_job@", cause=~"out_of_memory"}
              and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}
            ), "ending", "out_of_memory", "", "")
          or on (cluster, instance, job_id) label_replace(max by (cluster, instance, job_id) (
              slurm_job_cause_info{job="@scrape_job@", cause=~"node_failure|boot_failure"}
              and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}
            ), "ending", "node_failure", "", "")
          or on (cluster, instance, job_id) label_replace(max by (cluster, instance, job_id) (
              slurm_job_fatal_signal{job="@scrape_job@", kind="crash"} and on (cluster, instance, job_id) (
                slurm_job_cause_info{job="@scrape_job@", cause=~"output_not_writable|killed_by_signal"}
                and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}
              )
            ), "ending", "killed", "", "")
          or on (cluster, instance, job_id) label_replace(max by (cluster, instance, job_id) (
              slurm_job_cause_info{job="@scrape_job@", cause=~"step_time_limit|launch_failed|nonzero_exit|unknown"}
              and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}
              and on (cluster, instance, job_id) slurm_job_info{job="@scrape_job@", array_job_id!=""}
            ), "ending", "error", "", "")
        )
      )
  - alert: SlurmJobKilled
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (slurm_job:bad_ending:info{ending="killed"})
      * on (cluster, job_id) group_left (gpus) (
        count_values by (cluster, job_id) ("gpus", max by (cluster, job_id) (sum by (cluster, instance, job_id) (slurm_job_gpus{job="@scrape_job@"})))
        or on (cluster, job_id) group by (cluster, job_id) (slurm_job:bad_ending:info)
      )
      unless on (cluster, array_job_id) count by (cluster, array_job_id) (
        group by (cluster, array_job_id, job_id) (
          slurm_job:bad_ending:info{array_job_id!=""}
          or ALERTS{alertname=~"SlurmJob(Killed|OutOfMemory|NodeFailure)", array_job_id!=""}
        )
      ) >= @array_failed_tasks@
      unless on (cluster, array_job_id) label_replace(ALERTS{alertname="SlurmArrayFailing"}, "array_job_id", "$1", "job_id", "(.+)")
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
    annotations:
      summary: A job was killed by a signal.
      description: 'Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} was killed by signal {{ $value }}{{ with printf "slurm_job_last_run_info{cluster=%q, job_id=%q, node_list!=''''}" $labels.cluster $labels.job_id | query }} on {{ . | first | label "node_list" }}{{ end }} in partition {{ $labels.partition }}.{{ with $labels.gpus }} It held {{ . }} GPU{{ if ne . "1" }}s{{ end }}.{{ end }}{{ with printf "slurm_job_failed_node_info{cluster=%q, job_id=%q}" $labels.cluster $labels.job_id | query }} The node that failed is {{ . | first | label "node" }}.{{ end }}{{ with printf "slurm_job_cause_info{cluster=%q, job_id=%q}" $labels.cluster $labels.job_id | query }}{{ $cause := . | first | label "cause" }} Cause: {{ $cause }}.{{ if eq $cause "out_of_memory" }} Ask for more memory, or make the program use less.{{ else if eq $cause "step_time_limit" }} Raise or remove the --time of that srun. More time for the job does not help.{{ else if eq $cause "node_failure" }} Submit it again. If the node fails more jobs, tell an administrator.{{ else if eq $cause "boot_failure" }} Submit it again, and tell an administrator.{{ else if eq $cause "output_not_writable" }} Check that the folders of --output and --error exist, and that you can write to them.{{ else if eq $cause "launch_failed" }} Ask an administrator to read the log of slurmd on that node.{{ else if eq $cause "killed_by_signal" }} Read the end of the job''s output.{{ else if eq $cause "nonzero_exit" }} Read the end of the job''s output.{{ else if eq $cause "unknown" }} Read the job''s output, or ask an administrator to read Slurm''s logs.{{ end }}{{ end }}'
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobkilled'
  - alert: SlurmJobOutOfMemory
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (slurm_job:bad_ending:info{ending="out_of_memory"})
      unless on (cluster, array_job_id) count by (cluster, array_job_id) (
        group by (cluster, array_job_id, job_id) (
          slurm_job:bad_ending:info{array_job_id!=""}
          or ALERTS{alertname=~"SlurmJob(Killed|OutOfMemory|NodeFailure)", array_job_id!=""}
        )
      ) >= @array_failed_tasks@
      unless on (cluster, array_job_id) label_replace(ALERTS{alertname="SlurmArrayFailing"}, "array_job_id", "$1", "job_id", "(.+)")
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
    annotations:
      summary: A job ran out of memory.
      description: 'Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} ran out of memory{{ with printf "slurm_job_last_run_info{cluster=%q, job_id=%q, node_list!=''''}" $labels.cluster $labels.job_id | query }} on {{ . | first | label "node_list" }}{{ end }} in partition {{ $labels.partition }}.{{ with printf "slurm_job_failed_node_info{cluster=%q, job_id=%q}" $labels.cluster $labels.job_id | query }} The node that failed is {{ . | first | label "node" }}.{{ end }}{{ with printf "slurm_job_cause_info{cluster=%q, job_id=%q}" $labels.cluster $labels.job_id | query }}{{ $cause := . | first | label "cause" }} Cause: {{ $cause }}.{{ if eq $cause "out_of_memory" }} Ask for more memory, or make the program use less.{{ else if eq $cause "step_time_limit" }} Raise or remove the --time of that srun. More time for the job does not help.{{ else if eq $cause "node_failure" }} Submit it again. If the node fails more jobs, tell an administrator.{{ else if eq $cause "boot_failure" }} Submit it again, and tell an administrator.{{ else if eq $cause "output_not_writable" }} Check that the folders of --output and --error exist, and that you can write to them.{{ else if eq $cause "launch_failed" }} Ask an administrator to read the log of slurmd on that node.{{ else if eq $cause "killed_by_signal" }} Read the end of the job''s output.{{ else if eq $cause "nonzero_exit" }} Read the end of the job''s output.{{ else if eq $cause "unknown" }} Read the job''s output, or ask an administrator to read Slurm''s logs.{{ end }}{{ end }}'
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjoboutofmemory'
  - alert: SlurmJobNodeFailure
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (slurm_job:bad_ending:info{ending="node_failure"})
      unless on (cluster, array_job_id) count by (cluster, array_job_id) (
        group by (cluster, array_job_id, job_id) (
          slurm_job:bad_ending:info{array_job_id!=""}
          or ALERTS{alertname=~"SlurmJob(Killed|OutOfMemory|NodeFailure)", array_job_id!=""}
        )
      ) >= @array_failed_tasks@
      unless on (cluster, array_job_id) label_replace(ALERTS{alertname="SlurmArrayFailing"}, "array_job_id", "$1", "job_id", "(.+)")
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
    annotations:
      summary: A job ended because its node failed.
      description: 'Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} ended by a node failure{{ with printf "slurm_job_last_run_info{cluster=%q, job_id=%q, node_list!=''''}" $labels.cluster $labels.job_id | query }} on {{ . | first | label "node_list" }}{{ end }} in partition {{ $labels.partition }}.{{ with printf "slurm_job_failed_node_info{cluster=%q, job_id=%q}" $labels.cluster $labels.job_id | query }} The node that failed is {{ . | first | label "node" }}.{{ end }}{{ with printf "slurm_job_cause_info{cluster=%q, job_id=%q}" $labels.cluster $labels.job_id | query }}{{ $cause := . | first | label "cause" }} Cause: {{ $cause }}.{{ if eq $cause "out_of_memory" }} Ask for more memory, or make the program use less.{{ else if eq $cause "step_time_limit" }} Raise or remove the --time of that srun. More time for the job does not help.{{ else if eq $cause "node_failure" }} Submit it again. If the node fails more jobs, tell an administrator.{{ else if eq $cause "boot_failure" }} Submit it again, and tell an administrator.{{ else if eq $cause "output_not_writable" }} Check that the folders of --output and --error exist, and that you can write to them.{{ else if eq $cause "launch_failed" }} Ask an administrator to read the log of slurmd on that node.{{ else if eq $cause "killed_by_signal" }} Read the end of the job''s output.{{ else if eq $cause "nonzero_exit" }} Read the end of the job''s output.{{ else if eq $cause "unknown" }} Read the job''s output, or ask an administrator to read Slurm''s logs.{{ end }}{{ end }}'
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobnodefailure'
  - alert: SlurmArrayFailing
    expr: |-
      max by (cluster, job_id, name, user, account, partition) (
        label_replace((
            group by (cluster, array_job_id, name, user, account, partition) (slurm_job:bad_ending:info)
            * on (cluster, array_job_id) group_left () (
              count by (cluster, array_job_id) (
                group by (cluster, array_job_id, job_id) (
                  slurm_job:bad_ending:info{array_job_id!=""}
                  or ALERTS{alertname=~"SlurmJob(Killed|OutOfMemory|NodeFailure)", array_job_id!=""}
                )
              ) >= @array_failed_tasks@
            )
          ), "job_id", "$1", "array_job_id", "(.+)")
      )
    keep_firing_for: '@ending_kept_for:duration@'
    labels:
      severity: warning
    annotations:
      summary: Many tasks of an array failed.
      description: 'At least {{ $value }} tasks of array {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} failed.{{ with printf "slurm_job:bad_ending:info{cluster=%q, array_job_id=%q}" $labels.cluster $labels.job_id | query }}{{ $task := . | sortByLabel "job_id" | first }}{{ $id := label "job_id" $task }} One is {{ $labels.job_id }}_{{ label "array_task_id" $task }}{{ with printf "slurm_job_last_run_info{cluster=%q, job_id=%q, node_list!=''''}" $labels.cluster $id | query }} on {{ . | first | label "node_list" }}{{ end }}.{{ with printf "slurm_job_failed_node_info{cluster=%q, job_id=%q}" $labels.cluster $id | query }} The node that failed is {{ . | first | label "node" }}.{{ end }}{{ with printf "slurm_job_cause_info{cluster=%q, job_id=%q}" $labels.cluster $id | query }}{{ $cause := . | first | label "cause" }} Cause: {{ $cause }}.{{ if eq $cause "out_of_memory" }} Ask for more memory, or make the program use less.{{ else if eq $cause "step_time_limit" }} Raise or remove the --time of that srun. More time for the job does not help.{{ else if eq $cause "node_failure" }} Submit it again. If the node fails more jobs, tell an administrator.{{ else if eq $cause "boot_failure" }} Submit it again, and tell an administrator.{{ else if eq $cause "output_not_writable" }} Check that the folders of --output and --error exist, and that you can write to them.{{ else if eq $cause "launch_failed" }} Ask an administrator to read the log of slurmd on that node.{{ else if eq $cause "killed_by_signal" }} Read the end of the job''s output.{{ else if eq $cause "nonzero_exit" }} Read the end of the job''s output.{{ else if eq $cause "unknown" }} Read the job''s output, or ask an administrator to read Slurm''s logs.{{ end }}{{ end }}{{ end }}'
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmarrayfailing'
  - alert: SlurmJobNearTimeLimit
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (
        slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
          (
            slurm_job_time_limit_seconds{job="@scrape_job@"} - on (cluster, instance, job_id) slurm_job_runtime_seconds{job="@scrape_job@"} < @job_time_left@ > 0
            and on (cluster, instance, job_id)
            slurm_job_runtime_seconds{job="@scrape_job@"} / slurm_job_time_limit_seconds{job="@scrape_job@"} > @job_time_used_share@
          )
          * on (cluster, instance, job_id) group_left (user, account, partition)
          topk by (cluster, instance, job_id) (1, slurm_job_state{job="@scrape_job@", state="running"})
        )
      )
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job is about to reach its time limit.
      description: Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }}{{ with printf "group by (node) (slurm_job_node_info{cluster=%q, job_id=%q})" $labels.cluster $labels.job_id | query }} on {{ if eq (len .) 1 }}{{ . | first | label "node" }}{{ else }}{{ len . }} nodes{{ end }}{{ end }} reaches its time limit in {{ $value | humanizeDuration }}.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobneartimelimit'
  - alert: SlurmJobNearMemoryLimit
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (
        slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
          (
            slurm_job:memory_efficiency:ratio
            and on (cluster) hpc_exporter_usage_memory_info{job="@scrape_job@", figure="used", kind=~"resident|proportional|unshared|without_cache"}
          ) > @job_memory_share@
        )
      )
    for: '@job_memory_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job uses nearly all of its memory.
      description: Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }}{{ with printf "group by (node) (slurm_job_node_info{cluster=%q, job_id=%q})" $labels.cluster $labels.job_id | query }} on {{ if eq (len .) 1 }}{{ . | first | label "node" }}{{ else }}{{ len . }} nodes{{ end }}{{ end }} uses {{ $value | humanizePercentage }} of the memory that it holds.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobnearmemorylimit'
  - alert: SlurmJobGpusIdle
    expr: max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (slurm_job:gpu_utilization:ratio < @idle_gpu_share@))
    for: '@idle_job_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job holds GPUs that it does not use.
      description: Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }}{{ with printf "group by (node) (slurm_job_node_info{cluster=%q, job_id=%q})" $labels.cluster $labels.job_id | query }} on {{ if eq (len .) 1 }}{{ . | first | label "node" }}{{ else }}{{ len . }} nodes{{ end }}{{ end }} keeps its GPUs {{ $value | humanizePercentage }} busy.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobgpusidle'
  - alert: SlurmJobCpusIdle
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition) (
        slurm_job_info{job="@scrape_job@"} * on (cluster, job_id) group_left () max by (cluster, job_id) (
          slurm_job:cpu_efficiency:ratio < @idle_cpu_share@
          and on (cluster, job_id) slurm_job_cpus{job="@scrape_job@"} >= @idle_job_cpus@
          and on (cluster, job_id) (sum by (cluster, instance, job_id) (slurm_job_gpus{job="@scrape_job@"}) or on (cluster, instance, job_id) 0 * slurm_job_cpus{job="@scrape_job@"}) == 0
        )
      )
    for: '@idle_job_for:duration@'
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job holds CPUs that it does not use.
      description: Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }}{{ with printf "group by (node) (slurm_job_node_info{cluster=%q, job_id=%q})" $labels.cluster $labels.job_id | query }} on {{ if eq (len .) 1 }}{{ . | first | label "node" }}{{ else }}{{ len . }} nodes{{ end }}{{ end }} keeps its CPUs {{ $value | humanizePercentage }} busy.
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobcpusidle'
  - alert: SlurmJobCannotStart
    expr: |-
      max by (cluster, job_id, array_job_id, array_task_id, name, user, account, partition, cause) (
        (
          slurm_job_cause_info{job="@scrape_job@", cause=~"dependency_failed|dependency_stuck|held_by_admin|held_after_failure|budget_spent|request_over_limit|invalid_request|no_suitable_nodes|reservation_gone|partition_down|node_unavailable|always_reserved"}
          and on (cluster, instance, job_id) slurm_job_state{job="@scrape_job@", state=~"expediting|pending|requeue_fed|requeue_hold|requeued|resv_del_hold|special_exit"}
        )
        * on (cluster, instance, job_id) group_left (array_job_id, array_task_id, name, user, account, partition)
        topk by (cluster, instance, job_id) (1, slurm_job_info{job="@scrape_job@"})
      )
    for: '@cannot_start_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: A job will not start until somebody acts.
      description: Job {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }} cannot start in partition {{ $labels.partition }}. {{ if eq $labels.cause "dependency_failed" }}It will never start, because a job that it depends on did not end as required. Fix that job and submit it again. Then let the job after it depend on the new one.{{ else if eq $labels.cause "dependency_stuck" }}It depends on a job that does not start until somebody acts. Do what the report on that job says.{{ else if eq $labels.cause "held_by_admin" }}It is held by an administrator. Ask an administrator why, and to run `scontrol release {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}`.{{ else if eq $labels.cause "held_after_failure" }}Slurm holds it because it failed to start, or was requeued too often. Run `scontrol release {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}`, or ask an administrator to if Slurm refuses. If it fails again, ask an administrator to read the log of slurmd.{{ else if eq $labels.cause "budget_spent" }}A budget of its user, account or QOS has too little left for it. Ask an administrator to raise or reset the budget, or use another account.{{ else if eq $labels.cause "request_over_limit" }}What it asks for is outside a limit, even if no other job runs. Waiting does not help. Change the request, the partition or the QOS.{{ else if eq $labels.cause "invalid_request" }}It cannot run as it was submitted. Check its account, QOS, partition, reservation and constraints, and submit it again.{{ else if eq $labels.cause "no_suitable_nodes" }}Its partition has too few nodes of the kind that it needs. Submit it again with a smaller request, or to another partition.{{ else if eq $labels.cause "reservation_gone" }}The reservation that it asked for has ended, was deleted, or no longer admits it. To run it without one, run `scontrol update JobId={{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }} ReservationName=` and then `scontrol release {{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}`.{{ else if eq $labels.cause "partition_down" }}Its partition does not start jobs now. Use another partition, or ask an administrator when this one opens.{{ else if eq $labels.cause "node_unavailable" }}Nodes that it needs are out of service. If it does not need these nodes, submit it without --nodelist or with fewer constraints. Otherwise ask an administrator when they will be back.{{ else if eq $labels.cause "always_reserved" }}Nodes or licenses that it needs are never free of reservations for as long as its time limit. Choose a shorter --time or other nodes, or ask an administrator about the reservation.{{ end }}
      page_url: '@exporter@/job/{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}{{ else }}{{ $labels.job_id }}{{ end }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-job?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.job_id }}&var-job_id={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmjobcannotstart'
