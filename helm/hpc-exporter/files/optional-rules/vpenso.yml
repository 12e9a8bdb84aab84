# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-vpenso
  rules:
  - record: slurm_node:sinfo_status:info
    expr: |-
      max by (cluster, node, status) (
        label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"maintenance"} unless on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_state{job="@scrape_job@", state=~"allocated|mixed"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"})), "status", "maint", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"reboot_requested|reboot_issued"} unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"allocated|mixed"}), "status", "reboot", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"invalid_reg"}), "status", "inval", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"drain"} and on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"allocated|mixed"} or slurm_node_flag{job="@scrape_job@", flag=~"completing"})), "status", "draining", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"drain"}), "status", "drained", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"fail"} and on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"allocated"} or slurm_node_flag{job="@scrape_job@", flag=~"completing"})), "status", "failing", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"fail"}), "status", "fail", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"completing"} unless on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"down|allocated"}), "status", "completing", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"reserved"} and on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"idle"}), "status", "reserved", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="@scrape_job@", flag=~"planned"} and on (cluster, instance, node) slurm_node_state{job="@scrape_job@", state=~"idle"}), "status", "planned", "", "")
        or on (cluster, instance, node) label_replace(slurm_node_state{job="@scrape_job@"}, "status", "$1", "state", "(.+)")
      )
  - record: slurm_nodes_alloc
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"allocated"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_comp
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"completing"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_down
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"down"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_drain
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"drain.*"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_err
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"error"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_fail
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"fail.*"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_idle
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"idle"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_maint
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"maint"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_mix
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"mixed"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_nodes_resv
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"reserved"}) or 0 * max by (cluster) (slurm_node_state{job="@scrape_job@"})
  - record: slurm_node_mem_alloc
    expr: max by (cluster, node) (slurm_node_allocated_memory_bytes{job="@scrape_job@"}) / 2^20 * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_node_mem_total
    expr: max by (cluster, node) (slurm_node_capacity_memory_bytes{job="@scrape_job@"}) / 2^20 * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_node_cpu_alloc
    expr: max by (cluster, node) (slurm_node_allocated_cpus{job="@scrape_job@"}) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_alloc
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_cpus{job="@scrape_job@"}))
  - record: slurm_partition_cpus_allocated
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"} * on (cluster, instance, node) group_left () (slurm_node_allocated_cpus{job="@scrape_job@"})))
  - record: slurm_node_cpu_idle
    expr: max by (cluster, node) ((slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}) unless on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"})) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_idle
    expr: max by (cluster) (sum by (cluster, instance) ((slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}) unless on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"})))
  - record: slurm_partition_cpus_idle
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"} * on (cluster, instance, node) group_left () ((slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}) unless on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}))))
  - record: slurm_node_cpu_other
    expr: max by (cluster, node) ((slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}) and on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"})) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_other
    expr: max by (cluster) (sum by (cluster, instance) ((slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}) and on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"})))
  - record: slurm_partition_cpus_other
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"} * on (cluster, instance, node) group_left () ((slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}) and on (cluster, instance, node) (slurm_node_state{job="@scrape_job@", state=~"down"} or slurm_node_flag{job="@scrape_job@", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="@scrape_job@", node!=""} - slurm_node_allocated_cpus{job="@scrape_job@"}))))
  - record: slurm_node_cpu_total
    expr: max by (cluster, node) (slurm_node_capacity_cpus{job="@scrape_job@"}) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_total
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_cpus{job="@scrape_job@"}))
  - record: slurm_partition_cpus_total
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="@scrape_job@"} * on (cluster, instance, node) group_left () (slurm_node_capacity_cpus{job="@scrape_job@"})))
  - record: slurm_gpus_alloc
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_gpus{job="@scrape_job@"}))
  - record: slurm_gpus_idle
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_gpus{job="@scrape_job@"})) - max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_gpus{job="@scrape_job@"}))
  - record: slurm_gpus_total
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_gpus{job="@scrape_job@"}))
  - record: slurm_gpus_utilization
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_gpus{job="@scrape_job@"})) / max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_gpus{job="@scrape_job@"}))
  - record: slurm_queue_pending
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="@scrape_job@", state="pending"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"})
  - record: slurm_queue_running
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="@scrape_job@", state="running"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"})
  - record: slurm_queue_suspended
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="@scrape_job@", state="suspended"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"})
  - record: slurm_queue_completing
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="@scrape_job@", state="completing"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"})
  - record: slurm_queue_configuring
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="@scrape_job@", state="configuring"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"})
  - record: slurm_queue_cancelled
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="@scrape_job@", state="cancelled"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
  - record: slurm_queue_completed
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="@scrape_job@", state="completed"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
  - record: slurm_queue_failed
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="@scrape_job@", state="failed"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
  - record: slurm_queue_timeout
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="@scrape_job@", state="timeout"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
  - record: slurm_queue_preempted
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="@scrape_job@", state="preempted"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
  - record: slurm_queue_node_fail
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="@scrape_job@", state="node_fail"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="@scrape_job@"} == 1
  - record: slurm_queue_pending_dependency
    expr: max by (cluster) (sum by (cluster, instance) (slurm_partition_waiting_jobs{job="@scrape_job@", reason="Dependency"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="@scrape_job@", collector="queue"})
  - record: slurm_partition_jobs_pending
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_queue_jobs{job="@scrape_job@", state="pending", partition!=""}))
  - record: slurm_account_jobs_pending
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_jobs{job="@scrape_job@", state="pending", account!=""}))
  - record: slurm_account_jobs_running
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_jobs{job="@scrape_job@", state="running", account!=""}))
  - record: slurm_account_jobs_suspended
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_jobs{job="@scrape_job@", state="suspended", account!=""}))
  - record: slurm_account_cpus_running
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_cpus{job="@scrape_job@", state="running", account!=""}))
  - record: slurm_user_jobs_pending
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_jobs{job="@scrape_job@", state="pending", user!=""}))
  - record: slurm_user_jobs_running
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_jobs{job="@scrape_job@", state="running", user!=""}))
  - record: slurm_user_jobs_suspended
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_jobs{job="@scrape_job@", state="suspended", user!=""}))
  - record: slurm_user_cpus_running
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_cpus{job="@scrape_job@", state="running", user!=""}))
  - record: slurm_account_fairshare
    expr: max by (cluster, account) (slurm_share_factor{job="@scrape_job@", user=""} and on (cluster, instance, account) slurm_share_account_info{job="@scrape_job@", parent="root"})
  - record: slurm_scheduler_threads
    expr: max by (cluster) (slurm_controller_threads{job="@scrape_job@"})
  - record: slurm_scheduler_queue_size
    expr: max by (cluster) (slurm_controller_agent_queue_messages{job="@scrape_job@"})
  - record: slurm_scheduler_dbd_queue_size
    expr: max by (cluster) (slurm_controller_accounting_queue_messages{job="@scrape_job@"})
  - record: slurm_scheduler_last_cycle
    expr: max by (cluster) (slurm_controller_last_cycle_seconds{job="@scrape_job@", scheduler="main"} * 1e6)
  - record: slurm_scheduler_mean_cycle
    expr: max by (cluster) (slurm_controller_mean_cycle_seconds{job="@scrape_job@", scheduler="main"} * 1e6)
  - record: slurm_scheduler_cycle_per_minute
    expr: max by (cluster) (slurm_controller_cycles_total{job="@scrape_job@", scheduler="main"} / on (cluster, instance) ((time() - slurm_controller_statistics_reset_time_seconds{job="@scrape_job@"}) / 60 >= 1))
  - record: slurm_scheduler_backfill_last_cycle
    expr: max by (cluster) (slurm_controller_last_cycle_seconds{job="@scrape_job@", scheduler="backfill"} * 1e6)
  - record: slurm_scheduler_backfill_mean_cycle
    expr: max by (cluster) (slurm_controller_mean_cycle_seconds{job="@scrape_job@", scheduler="backfill"} * 1e6)
  - record: slurm_scheduler_backfill_depth_mean
    expr: max by (cluster) (slurm_controller_mean_depth_jobs{job="@scrape_job@", scheduler="backfill"})
  - record: slurm_scheduler_backfilled_jobs_since_start_total
    expr: max by (cluster) (slurm_controller_backfilled_jobs_total{job="@scrape_job@"})
  - record: slurm_scheduler_backfilled_heterogeneous_total
    expr: max by (cluster) (slurm_controller_backfilled_components_total{job="@scrape_job@"})
