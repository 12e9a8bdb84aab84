# An example to adapt: put your own receivers in place of the two webhooks.
route:
  receiver: operators
  group_by: [cluster, alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # These can be normal. Delete this route to have them sent too.
    - matchers: [severity = "info"]
      receiver: nobody
    # One notification for each user, however many of their jobs have failed.
    - matchers: [user != ""]
      receiver: users
      group_by: [cluster, user]

receivers:
  - name: nobody
  - name: operators
    webhook_configs:
      - url: http://localhost:5001/operators
  - name: users
    webhook_configs:
      - url: http://localhost:5001/users
        send_resolved: false  # a killed job has not recovered when its alert ends

# An alert's `needs` label says what it is judged from.
inhibit_rules:
  - source_matchers: [alertname = "HpcExporterDown", severity = "critical"]
    target_matchers: [alertname != "HpcExporterDown", 'alertname =~ "(Slurm|WorkQueue|HpcExporter).*"']
    equal: [cluster]
  - source_matchers: &unread
      - alertname =~ "HpcExporterSource(Down|Stale)"
      - source =~ "squeue|slurmrestd-jobs"
    target_matchers: [needs = "jobs"]
    equal: [cluster]
  # Without slurmctld, Slurm's other sources fail too.
  - source_matchers: *unread
    target_matchers:
      - alertname =~ "HpcExporterSource(Down|Stale)"
      - source =~ "scontrol-.*|sdiag|sshare|sstat|slurmrestd-.*"
    equal: [cluster]
  - source_matchers:
      - alertname =~ "HpcExporterSource(Down|Stale)"
      - source =~ "scontrol-node|slurmrestd-nodes"
    target_matchers: [needs = "nodes"]
    equal: [cluster]
  - source_matchers:
      - alertname =~ "HpcExporterSource(Down|Stale)"
      - source =~ "sdiag|slurmrestd-diag"
    target_matchers: [needs = "scheduler"]
    equal: [cluster]
  - source_matchers:
      - alertname =~ "HpcExporterSource(Down|Stale)"
      - source = "scontrol-assoc-mgr"
    target_matchers: [needs = "limits"]
    equal: [cluster]
  # It is critical only when no other catalog and no manager answers.
  - source_matchers:
      - alertname = "HpcExporterSourceDown"
      - severity = "critical"
      - source =~ "catalog:.*"
    target_matchers: [needs = "managers"]
    equal: [cluster]
  - source_matchers: [alertname = "SlurmManyNodesLost"]
    target_matchers: [alertname = "SlurmNodeDown"]
    equal: [cluster]
