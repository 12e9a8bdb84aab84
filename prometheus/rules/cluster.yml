# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-cluster
  rules:
  - alert: SlurmFailureSurge
    expr: |-
      max by (cluster, partition) (
        sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m])) >= 50
        > 0.5 * sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m]))
        and on (cluster, instance, partition) (
          count by (cluster, instance, partition) (
            sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m])) > 0
          ) >= 3
          or slurm_jobs_ended_total{job="hpc-exporter", account=""}
          unless on (cluster, instance) slurm_jobs_ended_total{job="hpc-exporter", account!=""}
        )
      )
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Most jobs of a partition fail.
      description: '{{ $value | printf "%.0f" }} jobs failed in partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} in 15m.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmfailuresurge
  - alert: SlurmLongWait
    expr: max by (cluster, partition) (slurm_partition_longest_wait_seconds{job="hpc-exporter"}) > 172800
    for: 15m
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job has waited long to start.
      description: A job has been eligible for {{ $value | humanizeDuration }} in partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }}.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmlongwait
  - alert: SlurmAccountAtLimit
    expr: max by (cluster, qos, account, partition, limit, resource) (slurm_limit_used{job="hpc-exporter", account!="", user=""} / (slurm_limit_maximum{job="hpc-exporter"} > 0)) >= 0.95
    for: 30m
    labels:
      severity: info
      needs: limits
    annotations:
      summary: An account is at one of its limits.
      description: Account {{ $labels.account }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is at {{ $value | humanizePercentage }} of its limit {{ $labels.limit }} on {{ $labels.resource }}{{ with $labels.qos }} in QOS {{ . }}{{ end }}.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-users?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.account }}&var-account={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmaccountatlimit
  - alert: SlurmNodeDown
    expr: |-
      max by (cluster, node, reason) (
        (
          group by (cluster, instance, node) (
            (
              slurm_node_state{job="hpc-exporter", state=~"down|error"}
              or on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"not_responding"}
              unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"powered_down|powering_down|powering_up|power_down"}
              unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
            )
            unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"maintenance|reboot_requested|reboot_issued"}
            unless on (cluster, instance, node) (
              slurm_node_flag{job="hpc-exporter", flag=~"drain|fail|invalid_reg"}
              unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
              unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
            )
          )
        )
        * on (cluster, instance, node) group_left (reason)
        topk by (cluster, instance, node) (1, slurm_node_reason_info{job="hpc-exporter"} or on (cluster, instance, node) slurm_node_state{job="hpc-exporter"})
      )
    for: 10m
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A node is down.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is down{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmnodedown
  - alert: SlurmNodeDrained
    expr: |-
      max by (cluster, node, reason) (
        (
          group by (cluster, instance, node) (
            slurm_node_flag{job="hpc-exporter", flag=~"drain|fail|invalid_reg"}
            unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
            unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
          )
        )
        * on (cluster, instance, node) group_left (reason)
        topk by (cluster, instance, node) (1, slurm_node_reason_info{job="hpc-exporter"} or on (cluster, instance, node) slurm_node_state{job="hpc-exporter"})
      )
    for: 10m
    labels:
      severity: info
      needs: nodes
    annotations:
      summary: A node is drained.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is drained{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmnodedrained
  - alert: SlurmManyNodesLost
    expr: |-
      max by (cluster) (
        sum by (cluster, instance) (
          group by (cluster, instance, node) (
            (
              (
                slurm_node_state{job="hpc-exporter", state=~"down|error"}
                or on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"not_responding"}
                unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"powered_down|powering_down|powering_up|power_down"}
                unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
              )
              unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"maintenance|reboot_requested|reboot_issued"}
              unless on (cluster, instance, node) (
                slurm_node_flag{job="hpc-exporter", flag=~"drain|fail|invalid_reg"}
                unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
                unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
              )
            )
            or (
              slurm_node_flag{job="hpc-exporter", flag=~"drain|fail|invalid_reg"}
              unless on (cluster, instance, node) slurm_node_flag{job="hpc-exporter", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
              unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
            )
          )
        )
      ) >= 3
      >= 0.25 * max by (cluster) (sum by (cluster, instance) (slurm_node_state{job="hpc-exporter", state!="future"}))
    for: 10m
    labels:
      severity: critical
      needs: nodes
    annotations:
      summary: A large part of the nodes is down or drained.
      description: '{{ $value | printf "%.0f" }} nodes{{ with $labels.cluster }} of cluster {{ . }}{{ end }} are down or drained.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmmanynodeslost
  - alert: SlurmSchedulerSlow
    expr: max by (cluster) (avg_over_time(slurm_controller_last_cycle_seconds{job="hpc-exporter", scheduler="main"}[5m])) > 1
    for: 15m
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: The main scheduler's cycles are long.
      description: slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} takes {{ $value | humanizeDuration }} for a scheduling cycle, and answers nobody meanwhile.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmschedulerslow
  - alert: SlurmControllerOverloaded
    expr: |-
      min by (cluster) (
        sum by (cluster, instance) (rate(slurm_controller_request_seconds_total{job="hpc-exporter"}[5m]))
        / (sum by (cluster, instance) (rate(slurm_controller_requests_total{job="hpc-exporter"}[5m])) > 0)
        + max by (cluster, instance) (
          avg_over_time(hpc_exporter_source_duration_seconds{job="hpc-exporter", source=~"sdiag|slurmrestd-diag"}[5m])
        )
      ) > 2
      or min by (cluster) (
        sum by (cluster, instance) (rate(slurm_controller_request_seconds_total{job="hpc-exporter"}[5m]))
        / (sum by (cluster, instance) (rate(slurm_controller_requests_total{job="hpc-exporter"}[5m])) > 0)
        + max by (cluster, instance) (
          avg_over_time(hpc_exporter_source_duration_seconds{job="hpc-exporter", source=~"sdiag|slurmrestd-diag"}[5m])
        )
      )
      and max by (cluster) (avg_over_time(slurm_controller_threads{job="hpc-exporter"}[5m])) > 200
    for: 15m
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: Requests pile up at slurmctld.
      description: slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} takes {{ $value | humanizeDuration }} to answer a request.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmcontrolleroverloaded
  - alert: SlurmAccountingBacklog
    expr: max by (cluster) (slurm_controller_accounting_queue_messages{job="hpc-exporter"}) > 5000
    for: 15m
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: Accounting records are not reaching slurmdbd.
      description: slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} holds {{ $value | printf "%.0f" }} messages for slurmdbd.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmaccountingbacklog
