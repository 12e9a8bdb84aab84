# An example that sends mail through a mail server on the same host. Change the two addresses
# under `receivers`. Set `links` in the rules' configuration too, or links lead to localhost.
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
    # Anyone can list a manager under any user, so only a plain login name becomes an address.
    - matchers: ['user =~ "[A-Za-z0-9_][A-Za-z0-9_.-]*"']
      receiver: users
      group_by: [user]
      # A digest: the first mail goes at once, and later news waits, so there are at most 3 a day.
      # Keep this below the threshold ending_kept_for (9h), or endings expire before they are sent.
      group_interval: 8h
      repeat_interval: 24h
      routes:
        # A stalled run can still be saved, so it does not wait behind the digest.
        - matchers: ['alertname =~ "WorkQueue.*"']
          group_interval: 1h
    # One mail about a partition and its nodes.
    - matchers: [needs = "nodes"]
      group_by: [cluster, needs]

receivers:
  - name: nobody
  - name: operators
    email_configs:
      - &mail
        to: root@localhost
        from: hpc-exporter@localhost
        smarthost: localhost:25
        require_tls: false  # make it true for a mail server on another host
        send_resolved: true
        headers:
          Subject: >-
            [HPC{{ with .CommonLabels.cluster }} {{ . }}{{ end }}]
            {{ if not .Alerts.Firing }}Resolved: {{ end }}
            {{- with .CommonAnnotations.summary }}{{ . }}{{ else }}{{ len .Alerts }} alerts{{ end }}
        html: ""  # plain text, because users choose the names in it
        text: |
          {{ range $place, $alert := .Alerts.Firing }}{{ if lt $place 50 -}}
          {{ .Annotations.description }}
          {{ with .Annotations.page_url }}  Details:   {{ . }}
          {{ end }}{{ with .Annotations.dashboard_url }}  Dashboard: {{ . }}
          {{ end }}{{ with .Annotations.runbook_url }}  Runbook:   {{ . }}
          {{ end }}
          {{ end }}{{ end -}}
          {{ if gt (len .Alerts.Firing) 50 }}These are the first 50 of {{ len .Alerts.Firing }} alerts.
          {{ end -}}
          {{ range $place, $alert := .Alerts.Resolved }}{{ if lt $place 50 -}}
          Resolved: {{ .Annotations.description }}
          {{ end }}{{ end -}}
  - name: users
    email_configs:
      - <<: *mail
        to: "{{ .GroupLabels.user }}@localhost"
        send_resolved: false  # a killed job has not recovered when its alert ends

# An alert's `needs` label says what it is judged from.
inhibit_rules:
  - source_matchers: [alertname = "HpcExporterDown", severity = "critical"]
    target_matchers:
      - alertname =~ "(Slurm|WorkQueue|HpcExporter).*"
      - alertname !~ "HpcExporterDown|SlurmJob(Killed|OutOfMemory|NodeFailure)|SlurmArrayFailing"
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
    target_matchers: ['alertname =~ "SlurmNode(Down|Drained)"']
    equal: [cluster]
  # Accounting can show later that a killed job had run out of memory.
  - source_matchers: [alertname = "SlurmJobOutOfMemory"]
    target_matchers: [alertname = "SlurmJobKilled"]
    equal: [cluster, job_id]
