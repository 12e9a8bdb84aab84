# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-cluster
  rules:
  - record: slurm_node:out_of_service:info
    expr: |-
      topk by (cluster, node) (1, max by (cluster, node, status, reason) (
          (
            label_replace(group by (cluster, instance, node) (
                (slurm_node_status{job="hpc-exporter", status=~"draining|drained"} or slurm_node_status{job="hpc-exporter", status=~"down"})
                and on (cluster, instance, node) (slurm_node_reason_info{job="hpc-exporter", reason=~"(?i)(.*[^a-z])?(maint|planned|scheduled|upgrad|updat|patch|firmware|reboot|reinstall|reimag|decommission).*"} unless on (cluster, instance, node) (slurm_node_reason_info{job="hpc-exporter", reason=~"(?i)(.*[^a-z])?(nhc|health|fail|error|fault|bad|unexpected|timed out|xid|ecc|duplicate job|slurmdspool).*"} or slurm_node_flag{job="hpc-exporter", flag=~"fail|invalid_reg"}))
              ), "status", "planned", "", "")
            or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (
                slurm_node_status{job="hpc-exporter", status=~"draining|drained"}
                and on (cluster, instance, node) (slurm_node_reason_info{job="hpc-exporter", reason=~"(?i)(.*[^a-z])?(nhc|health|fail|error|fault|bad|unexpected|timed out|xid|ecc|duplicate job|slurmdspool).*"} or slurm_node_flag{job="hpc-exporter", flag=~"fail|invalid_reg"})
              ), "status", "fault", "", "")
            or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_status{job="hpc-exporter", status=~"draining|drained"}), "status", "drained", "", "")
            or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_status{job="hpc-exporter", status=~"down"}), "status", "down", "", "")
          )
          * on (cluster, instance, node) group_left (reason)
          topk by (cluster, instance, node) (1, slurm_node_reason_info{job="hpc-exporter"} or on (cluster, instance, node) slurm_node_state{job="hpc-exporter"})
        ))
  - record: slurm_node:smallest_partition:info
    expr: |-
      group by (cluster, node, partition) (
        slurm_node_partition_info{job="hpc-exporter"} * on (cluster, instance, partition) group_left ()
        count by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"})
        == on (cluster, instance, node) group_left () min by (cluster, instance, node) (
          slurm_node_partition_info{job="hpc-exporter"} * on (cluster, instance, partition) group_left ()
          count by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"})
        )
      )
  - alert: SlurmFailureSurge
    expr: |-
      max by (cluster, partition) (
        (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"} offset 15m))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m]))
        ) >= 50
        > 0.5 * (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter"} offset 15m))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m]))
        )
        and on (cluster, instance, partition) (
          count by (cluster, instance, partition) (
            (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[15m])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""} offset 15m))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[15m])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[15m]))
            )
            > 0.5 * (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""} offset 15m))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m]))
            ) >= 5
          ) >= 3
          and count by (cluster, instance, partition) (
            (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[15m])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""} offset 15m))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[15m])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account!=""}[15m]))
            )
            > 0.5 * (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""} offset 15m))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m]))
            )
          ) > 0.5 * count by (cluster, instance, partition) (
            (
              (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m])) and group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""}) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""} offset 15m))
              + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m])) unless group by (cluster, instance, partition, account) (slurm_jobs_ended_total{job="hpc-exporter", account!=""}))
              or sum by (cluster, instance, partition, account) (increase(slurm_jobs_ended_total{job="hpc-exporter", account!=""}[15m]))
            ) > 0
          )
          or count by (cluster, instance, partition) (
            count by (cluster, instance, partition, user) (
              slurm_job_state{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail", account=""}
            ) >= 5
          ) >= 3
        )
      )
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Most jobs of a partition fail.
      description: '{{ $value | printf "%.0f" }} jobs failed{{ with $labels.partition }} in partition {{ . }}{{ end }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} in 15m.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-queue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmfailuresurge
  - alert: SlurmFailureSurge
    expr: |-
      max by (cluster, partition) (
        (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"} offset 15m))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter", state=~"failed|out_of_memory|node_fail|boot_fail"}[15m]))
        ) >= 50
        > 0.5 * (
          (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m])) and group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter"}) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter"} offset 15m))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m])) unless group by (cluster, instance, partition) (slurm_jobs_ended_total{job="hpc-exporter"}))
          or sum by (cluster, instance, partition) (increase(slurm_jobs_ended_total{job="hpc-exporter"}[15m]))
        )
        and on (cluster, instance) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
      )
    labels:
      severity: info
      needs: jobs
    annotations:
      summary: Most jobs of a partition fail.
      description: '{{ $value | printf "%.0f" }} jobs failed{{ with $labels.partition }} in partition {{ . }}{{ end }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} in 15m. PrivateData hides whether they are all one user''s.'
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
      description: A job has been eligible for {{ $value | humanizeDuration }}{{ with $labels.partition }} in partition {{ . }}{{ end }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }}.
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
  - alert: SlurmControllerDown
    expr: |-
      max by (cluster, controller, role) (slurm_controller_up{job="hpc-exporter"}) == 0
      and on (cluster) slurm_controller_up{job="hpc-exporter"} == 1
    for: 5m
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: One of several controllers does not answer.
      description: The {{ $labels.role }} controller {{ $labels.controller }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} does not answer; another still does.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmcontrollerdown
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
  - alert: SlurmUserFloodsController
    expr: |-
      max by (cluster, sender) (
        label_replace((
            60 * rate(slurm_controller_user_requests_total{job="hpc-exporter", user!="", user!~"root|slurm"}[5m]) > 600
            or 60 * rate(slurm_controller_user_requests_total{job="hpc-exporter", user!="", user!~"root|slurm"}[5m]) and (
              rate(slurm_controller_user_request_seconds_total{job="hpc-exporter"}[5m]) > 0.5
              > on (cluster, instance) group_left () sum by (cluster, instance) (rate(slurm_controller_user_request_seconds_total{job="hpc-exporter"}[5m])) / 2
            )
          ), "sender", "$1", "user", "(.+)")
      )
    for: 15m
    labels:
      severity: warning
      needs: scheduler
    annotations:
      summary: One user floods slurmctld with requests.
      description: User {{ $labels.sender }} keeps slurmctld{{ with $labels.cluster }} of cluster {{ . }}{{ end }} busy with {{ $value | printf "%.0f" }} requests a minute.
      page_url: http://localhost:9341/jobs?user={{ $labels.sender | urlquery }}{{ with $labels.cluster }}&cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-scheduler?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmuserfloodscontroller
  - alert: SlurmManyNodesLost
    expr: |-
      count by (cluster) (slurm_node:out_of_service:info{status=~"down|fault|drained"}) >= 3
      >= 0.25 * max by (cluster) (sum by (cluster, instance) (slurm_node_state{job="hpc-exporter", state!="future"}))
    for: 10m
    labels:
      severity: critical
      needs: nodes
    annotations:
      summary: A large part of the nodes is down or drained.
      description: '{{ $value | printf "%.0f" }} nodes{{ with $labels.cluster }} of cluster {{ . }}{{ end }} are down or drained.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmmanynodeslost
  - alert: SlurmNodeDown
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left (reason) (max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"down"}))
      or on (cluster, node) max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"down"})
    for: 10m
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A node is down.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is down{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: http://localhost:9341/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmnodedown
  - alert: SlurmNodeDrained
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left (reason) (max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"fault"}))
      or on (cluster, node) max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"fault"})
    for: 10m
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A node is drained for a fault.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is drained for a fault{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: http://localhost:9341/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmnodedrained
  - alert: SlurmNodeDrained
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left (reason) (max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"drained|planned"}))
      or on (cluster, node) max by (cluster, node, reason) (slurm_node:out_of_service:info{status=~"drained|planned"})
    for: 10m
    labels:
      severity: info
      needs: nodes
    annotations:
      summary: A node is out of service.
      description: 'Node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is out of service{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
      page_url: http://localhost:9341/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmnodedrained
  - alert: SlurmNodeFailsJobs
    expr: |-
      slurm_node:smallest_partition:info * on (cluster, node) group_left () (max by (cluster, node) (slurm_node_failing_users{job="hpc-exporter"}) >= 4)
      or on (cluster, node) max by (cluster, node) (slurm_node_failing_users{job="hpc-exporter"}) >= 4
    for: 1m
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Several users' jobs fail quickly on one node.
      description: Jobs of {{ $value | printf "%.0f" }} users failed quickly on node {{ $labels.node }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }}, although their jobs succeed elsewhere. No job has succeeded there since.
      page_url: http://localhost:9341/node/{{ $labels.node | urlquery }}{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmnodefailsjobs
  - alert: SlurmPartitionDown
    expr: |-
      max by (cluster, partition, state) (slurm_partition_state{job="hpc-exporter", state=~"down|inactive"})
      unless on (cluster, partition) (
        slurm_node_partition_info{job="hpc-exporter"} unless on (cluster, partition) (
          slurm_node_partition_info{job="hpc-exporter"} unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}
          unless on (cluster, instance, node) slurm_node_status{job="hpc-exporter", status=~"maintenance"}
          unless on (cluster, node) slurm_node:out_of_service:info{status=~"planned"}
        )
      )
    for: 10m
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: A partition starts no jobs.
      description: Partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} is {{ $labels.state }}, so it starts no jobs.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmpartitiondown
  - alert: SlurmPartitionCapacityLost
    expr: |-
      max by (cluster, partition) (sum by (cluster, instance, partition) ((slurm_node_partition_info{job="hpc-exporter"} unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"}) and on (cluster, node) slurm_node:out_of_service:info{status=~"down|fault|drained"}))
      / max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"} unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"future"})) >= 0.5
    for: 10m
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: Much of a partition is down or drained.
      description: Partition {{ $labels.partition }}{{ with $labels.cluster }} of cluster {{ . }}{{ end }} has {{ $value | humanizePercentage }} of its nodes down or drained.
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmpartitioncapacitylost
  - alert: SlurmGpuCapacityLost
    expr: |-
      group by (cluster, gpu_type, partition) (
        slurm_partition_capacity_gpus{job="hpc-exporter"} > 0
        and on (cluster, partition) (slurm_node:smallest_partition:info and on (cluster, node) (slurm_node_capacity_gpus{job="hpc-exporter"} and on (cluster, node) slurm_node:out_of_service:info{status=~"down|fault|drained"}))
      )
      * on (cluster, gpu_type) group_left ()
      (
        max by (cluster, gpu_type) (sum by (cluster, instance, gpu_type) ((slurm_node_capacity_gpus{job="hpc-exporter"}) and on (cluster, node) slurm_node:out_of_service:info{status=~"down|fault|drained"}))
        / max by (cluster, gpu_type) (sum by (cluster, instance, gpu_type) (slurm_node_capacity_gpus{job="hpc-exporter"})) >= 0.5
      )
    for: 10m
    labels:
      severity: warning
      needs: nodes
    annotations:
      summary: Many GPUs of one type are on nodes that are down or drained.
      description: '{{ $value | humanizePercentage }} of the {{ with $labels.gpu_type }}{{ . }} {{ end }}GPUs{{ with $labels.cluster }} of cluster {{ . }}{{ end }} are on nodes that are down or drained.'
      page_url: http://localhost:9341/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}
      dashboard_url: http://localhost:3000/d/hpc-nodes?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.partition }}&var-partition={{ . | urlquery }}{{ end }}{{ with $labels.node }}&var-node={{ . | urlquery }}{{ end }}
      runbook_url: http://localhost:9341/runbook#slurmgpucapacitylost
