# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-cluster
  rules:
  - record: slurm_node:out_of_service:info
    expr: |-
      topk by (cluster, node) (1, max by (cluster, node, status, reason) (
          (
            label_replace(group by (cluster, instance, node) (
                (slurm_node_status{job="@scrape_job@", status=~"draining|drained"} or slurm_node_status{job="@scrape_job@", status=~"down"})
                and on (cluster, instance, node) (slurm_node_reason_info{job="@scrape_job@", reason=~"(?i)(.*[^a-z])?(@planned_reasons@).*"} unless on (cluster, instance, node) (slurm_node_reason_info{job="@scrape_job@", reason=~"(?i)(.*[^a-z])?(@fault_reasons@).*"} or slurm_node_flag{job="@scrape_job@", flag=~"fail|invalid_reg"}))
              ), "status", "planned", "", "")
            or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (
                slurm_node_status{job="@scrape_job@", status=~"draining|drained"}
                and on (cluster, instance, node) (slurm_node_reason_info{job="@scrape_job@", reason=~"(?i)(.*[^a-z])?(@fault_reasons@).*"} or slurm_node_flag{job="@scrape_job@", flag=~"fail|invalid_reg"})
              ), "status", "fault", "", "")
            or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_status{job="@scrape_job@", status=~"draining|drained"}), "status", "drained", "", "")
            or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_status{job="@scrape_job@", status=~"down"}), "status", "down", "", "")
          )
          * on (cluster, instance, node) group_left (reason)
          topk by (cluster, instance, node) (1, slurm_node_reason_info{job="@scrape_job@"} or on (cluster, instance, node) slurm_node_state{job="@scrape_job@"})
        ))
  - record: slurm_node:smallest_partition:info
    expr: |-
      group by (cluster, node, partition) (
        slurm_node_partition_info{job="@scrape_job@"} * on (cluster, instance, partition) group_left ()
        count by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"})
        == on (cluster, instance, node) group_left () min by (cluster, instance, node) (
          slurm_node_partition_info{job="@scrape_job@"} * on (cluster, instance, partition) group_left ()
          count by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"})
        )
      )
  - alert: SlurmFailureSurge
    expr: |-
      max by (cluster, partition) (
        (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"} offset @surge_window:duration@))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@]))
        ) >= @surge_failures@
        > @surge_share@ * (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@"} offset @surge_window:duration@))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@]))
        )
        and on (cluster, instance, partition) (
          count by (cluster, instance, partition) (
            (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[@surge_window:duration@])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""} offset @surge_window:duration@))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[@surge_window:duration@])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[@surge_window:duration@]))
            )
            > @surge_share@ * (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""} offset @surge_window:duration@))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@]))
            ) >= @surge_account_failures@
          ) >= @surge_accounts@
          and count by (cluster, instance, partition) (
            (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[@surge_window:duration@])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""} offset @surge_window:duration@))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[@surge_window:duration@])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[@surge_window:duration@]))
            )
            > @surge_share@ * (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""} offset @surge_window:duration@))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@]))
            )
          ) > @surge_share@ * count by (cluster, instance, partition) (
            (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""} offset @surge_window:duration@))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="@scrape_job@", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="@scrape_job@", account!=""}[@surge_window:duration@]))
            ) > 0
          )
          or count by (cluster, instance, partition) (
            count by (cluster, instance, partition, user) (
              slurm_job_state{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail", account=""}
            ) >= @surge_account_failures@
          ) >= @surge_accounts@
        )
      )
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Most jobs of a partition fail.
      description: '{{ $value | printf "%.0f" }} jobs failed{{ with $labels.partition }} in partition {{ . }}{{ end }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} in @surge_window:duration@.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmfailuresurge'
  - alert: SlurmFailureSurge
    expr: |-
      max by (cluster, partition) (
        (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"} offset @surge_window:duration@))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@", state=~"failed|out_of_memory|node_fail|boot_fail"}[@surge_window:duration@]))
        ) >= @surge_failures@
        > @surge_share@ * (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@"} offset @surge_window:duration@))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="@scrape_job@"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="@scrape_job@"}[@surge_window:duration@]))
        )
        and on (cluster, instance) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
      )
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: Most jobs of a partition fail.
      description: '{{ $value | printf "%.0f" }} jobs failed{{ with $labels.partition }} in partition {{ . }}{{ end }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} in @surge_window:duration@. PrivateData hides whether they are all one user''s.'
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
      description: A job has been eligible for {{ $value | humanizeDuration }}{{ with $labels.partition }} in partition {{ . }}{{ end }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }}.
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
  - alert: SlurmControllerDown
    expr: |-
      max by (cluster, controller, role) (slurm_controller_up{job="@scrape_job@"}) == 0
      and on (cluster) slurm_controller_up{job="@scrape_job@"} == 1
    for: '@down_for:duration@'
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: One of several controllers does not answer.
      description: The {{ $labels.role }} controller {{ $labels.controller }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} does not answer; another still does.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmcontrollerdown'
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
  - alert: SlurmUserFloodsController
    expr: |-
      max by (cluster, sender) (
        label_replace((
            60 * rate(slurm_controller_user_requests_total{job="@scrape_job@", user!="", user!~"@flood_exempt_users@"}[5m]) > @flood_requests@
            or 60 * rate(slurm_controller_user_requests_total{job="@scrape_job@", user!="", user!~"@flood_exempt_users@"}[5m]) and (
              rate(slurm_controller_user_request_seconds_total{job="@scrape_job@"}[5m]) > @flood_time_share@
              > on (cluster, instance) group_left () sum by (cluster, instance) (rate(slurm_controller_user_request_seconds_total{job="@scrape_job@"}[5m])) / 2
            )
          ), "sender", "$1", "user", "(.+)")
      )
    for: '@controller_for:duration@'
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: One user floods slurmctld with requests.
      description: User {{ $labels.sender }} keeps slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} busy with {{ $value | printf "%.0f" }} requests a minute.
      page_url: '@exporter@/jobs?user={{ $labels.sender | urlquery }}{{ with $labels.cluster }}&cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmuserfloodscontroller'
  - alert: SlurmManyNodesLost
    expr: |-
      count by (cluster) (slurm_node:out_of_service:info{status=~"down|fault|drained"}) >= @lost_nodes@
      >= @lost_node_share@ * max by (cluster) (sum by (cluster, instance) (slurm_node_state{job="@scrape_job@", state!="future"}))
    for: '@node_for:duration@'
    labels:
      severity: critical
      needs: nodes
    annotations:
      summary: A large part of the nodes is down or drained.
      description: '{{ $value | printf "%.0f" }} nodes{{ with $labels.cluster }} of cluster {{ . }}{{ end }} are down or drained.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmmanynodeslost'
  - alert: SlurmNodeDown
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left (reason) (max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"down"}))
      or on (cluster, node) max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"down"})
    for: '@node_for:duration@'
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A node is down.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is down{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: '@exporter@/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmnodedown'
  - alert: SlurmNodeDrained
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left (reason) (max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"fault"}))
      or on (cluster, node) max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"fault"})
    for: '@node_for:duration@'
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A node is drained for a fault.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is drained for a fault{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: '@exporter@/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmnodedrained'
  - alert: SlurmNodeDrained
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left (reason) (max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"drained|planned"}))
      or on (cluster, node) max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"drained|planned"})
    for: '@node_for:duration@'
    labels:
      severity: info
      needs: nodes
    annotations:
      summary: A node is out of service.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is out of service{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: '@exporter@/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmnodedrained'
  - alert: SlurmNodeFailsJobs
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left () (max by (cluster, node) (slurm_node_failing_users{job="@scrape_job@"}) >= @failing_users@)
      or on (cluster, node) max by (cluster, node) (slurm_node_failing_users{job="@scrape_job@"}) >= @failing_users@
    for: '@failing_users_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Several users' jobs fail quickly on one node.
      description: Jobs of {{ $value | printf "%.0f" }} users failed quickly on node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }}, although their jobs succeed elsewhere. No job has succeeded there since.
      page_url: '@exporter@/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmnodefailsjobs'
  - alert: SlurmPartitionDown
    expr: |-
      max by (cluster, partition, state) (slurm_partition_state{job="@scrape_job@", state=~"down|inactive"})
      unless on (cluster, partition) (
        slurm_node_partition_info{job="@scrape_job@"} unless on (cluster, partition) (
          slurm_node_partition_info{job="@scrape_job@"} unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}
          unless on (cluster, instance, node) slurm_node_status{job="@scrape_job@", status=~"maintenance"}
          unless on (cluster, node) slurm_node:out_of_service:info{status=~"planned"}
        )
      )
    for: '@node_for:duration@'
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A partition starts no jobs.
      description: Partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is {{ $labels.state }}, so it starts no jobs.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmpartitiondown'
  - alert: SlurmPartitionCapacityLost
    expr: |-
      max by (cluster, partition) (sum by (cluster, instance, partition) ((slurm_node_partition_info{job="@scrape_job@"} unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"}) and on (cluster, node) slurm_node:out_of_service:info{status=~"down|fault|drained"}))
      / max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"} unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"future"})) >= @lost_capacity_share@
    for: '@node_for:duration@'
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: Much of a partition is down or drained.
      description: Partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} has {{ $value | humanizePercentage }} of its nodes down or drained.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmpartitioncapacitylost'
  - alert: SlurmGpuCapacityLost
    expr: |-
      group by (cluster, gpu_type, partition) (
        slurm_partition_capacity_gpus{job="@scrape_job@"} > 0
        and on (cluster, partition) (slurm_node:smallest_partition:info and on (cluster, node) (slurm_node_capacity_gpus{job="@scrape_job@"} and on (cluster, node) slurm_node:out_of_service:info{status=~"down|fault|drained"}))
      )
      * on (cluster, gpu_type) group_left ()
      (
        max by (cluster, gpu_type) (sum by (cluster, instance, gpu_type) ((slurm_node_capacity_gpus{job="@scrape_job@"}) and on (cluster, node) slurm_node:out_of_service:info{status=~"down|fault|drained"}))
        / max by (cluster, gpu_type) (sum by (cluster, instance, gpu_type) (slurm_node_capacity_gpus{job="@scrape_job@"})) >= @lost_capacity_share@
      )
    for: '@node_for:duration@'
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: Many GPUs of one type are on nodes that are down or drained.
      description: '{{ $value | humanizePercentage }} of the {{ with $labels.gpu_type }}{{ . }} {{ end }}GPUs{{ with $labels.cluster }} of cluster {{ . }}{{ end }} are on nodes that are down or drained.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#slurmgpucapacitylost'
