# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-cluster
  rules:
  - alert: SlurmFailureSurge
    expr: |-
      max by (cluster, partition) (
        sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@])) >= @surge_failures@
        > @surge_share@ * sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@]))
        and on (cluster, instance, partition) (
          count by (cluster, instance, partition) (
            sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@])) > 0
          ) >= @surge_accounts@
          or slurm_jobs_ended_total{job="@scrape_job@", account=""}
          unless on (cluster, instance) slurm_jobs_ended_total{job="@scrape_job@", account!=""}
        )
      )
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Most jobs of a partition fail.
      description: '{{ $value | printf "%.0f" }} jobs failed in partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} in @surge_window:duration@.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmfailuresurge'
  - alert: SlurmLongWait
    expr: max by (cluster, partition) (slurm_partition_longest_wait_seconds{job="@scrape_job@"}) > @long_wait@
    for: '@long_wait_for:duration@'
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: A job has waited long to start.
      description: A job has been eligible for {{ $value | humanizeDuration }} in partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }}.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmlongwait'
  - alert: SlurmAccountAtLimit
    expr: max by (cluster, qos, account, partition, limit, resource) (slurm_limit_used{job="@scrape_job@", account!="", user=""} / (slurm_limit_maximum{job="@scrape_job@"} > 0)) >= @limit_share@
    for: '@limit_for:duration@'
    labels:
      severity: info
      needs: limits
    annotations:
      summary: An account is at one of its limits.
      description: Account {{ $labels.account }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is at {{ $value | humanizePercentage }} of its limit {{ $labels.limit }} on {{ $labels.resource }}{{ with $labels.qos }} in QOS {{ . }}{{ end }}.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-users?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.account }}&var-account={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmaccountatlimit'
  - alert: SlurmNodeDown
    expr: |-
      max by (cluster, node, reason) (
        (
          group by (cluster, instance, node) (
            (
              slurm_node_state{job="@scrape_job@", state=~"down|error"}
              or on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"not_responding"}
              unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"powered_down|powering_down|powering_up|power_down"}
              unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
            )
            unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"maintenance|reboot_requested|reboot_issued"}
            unless on (cluster, instance, node) (
              slurm_node_flag{job="@scrape_job@", flag=~"drain|fail|invalid_reg"}
              unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
              unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
            )
          )
        )
        * on (cluster, instance, node) group_left (reason)
        topk by (cluster, instance, node) (1, slurm_node_reason_info{job="@scrape_job@"} or on (cluster, instance, node) slurm_node_state{job="@scrape_job@"})
      )
    for: '@node_for:duration@'
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A node is down.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is down{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmnodedown'
  - alert: SlurmNodeDrained
    expr: |-
      max by (cluster, node, reason) (
        (
          group by (cluster, instance, node) (
            slurm_node_flag{job="@scrape_job@", flag=~"drain|fail|invalid_reg"}
            unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
            unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
          )
        )
        * on (cluster, instance, node) group_left (reason)
        topk by (cluster, instance, node) (1, slurm_node_reason_info{job="@scrape_job@"} or on (cluster, instance, node) slurm_node_state{job="@scrape_job@"})
      )
    for: '@node_for:duration@'
    labels:
      severity: info
      needs: nodes
    annotations:
      summary: A node is drained.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is drained{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmnodedrained'
  - alert: SlurmManyNodesLost
    expr: |-
      max by (cluster) (
        sum by (cluster, instance) (
          group by (cluster, instance, node) (
            (
              (
                slurm_node_state{job="@scrape_job@", state=~"down|error"}
                or on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"not_responding"}
                unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"powered_down|powering_down|powering_up|power_down"}
                unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
              )
              unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"maintenance|reboot_requested|reboot_issued"}
              unless on (cluster, instance, node) (
                slurm_node_flag{job="@scrape_job@", flag=~"drain|fail|invalid_reg"}
                unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
                unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
              )
            )
            or (
              slurm_node_flag{job="@scrape_job@", flag=~"drain|fail|invalid_reg"}
              unless on (cluster, instance, node) slurm_node_flag{job="@scrape_job@", flag=~"maintenance|reboot_requested|reboot_issued|power_down"}
              unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
            )
          )
        )
      ) >= @lost_nodes@
      >= @lost_node_share@ * max by (cluster) (sum by (cluster, instance) (slurm_node_state{job="@scrape_job@", state!="future"}))
    for: '@node_for:duration@'
    labels:
      severity: critical
      needs: nodes
    annotations:
      summary: A large part of the nodes is down or drained.
      description: '{{ $value | printf "%.0f" }} nodes{{ with $labels.cluster }} of cluster {{ . }}{{ end }} are down or drained.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmmanynodeslost'
  - alert: SlurmSchedulerSlow
    expr: max by (cluster) (avg_over_time(slurm_controller_last_cycle_seconds{job="@scrape_job@", scheduler="main"}[5m])) > @scheduler_cycle@
    for: '@controller_for:duration@'
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: The main scheduler's cycles are long.
      description: slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} takes {{ $value | humanizeDuration }} for a scheduling cycle, and answers nobody meanwhile.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmschedulerslow'
  - alert: SlurmControllerOverloaded
    expr: |-
      min by (cluster) (
        sum by (cluster, instance) (rate(slurm_controller_request_seconds_total{job="@scrape_job@"}[5m]))
        / (sum by (cluster, instance) (rate(slurm_controller_requests_total{job="@scrape_job@"}[5m])) > 0)
        + max by (cluster, instance) (
          avg_over_time(hpc_exporter_source_duration_seconds{job="@scrape_job@", source=~"sdiag|slurmrestd-diag"}[5m])
        )
      ) > @controller_answer@
      or min by (cluster) (
        sum by (cluster, instance) (rate(slurm_controller_request_seconds_total{job="@scrape_job@"}[5m]))
        / (sum by (cluster, instance) (rate(slurm_controller_requests_total{job="@scrape_job@"}[5m])) > 0)
        + max by (cluster, instance) (
          avg_over_time(hpc_exporter_source_duration_seconds{job="@scrape_job@", source=~"sdiag|slurmrestd-diag"}[5m])
        )
      )
      and max by (cluster) (avg_over_time(slurm_controller_threads{job="@scrape_job@"}[5m])) > @controller_threads@
    for: '@controller_for:duration@'
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: Requests pile up at slurmctld.
      description: slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} takes {{ $value | humanizeDuration }} to answer a request.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmcontrolleroverloaded'
  - alert: SlurmAccountingBacklog
    expr: max by (cluster) (slurm_controller_accounting_queue_messages{job="@scrape_job@"}) > @accounting_backlog@
    for: '@controller_for:duration@'
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: Accounting records are not reaching slurmdbd.
      description: slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} holds {{ $value | printf "%.0f" }} messages for slurmdbd.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmaccountingbacklog'
