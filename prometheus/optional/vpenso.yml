# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-vpenso
  rules:
  - record: slurm_node:sinfo_status:info
    expr: |-
      max by (cluster, node, status) (
        label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"maintenance"} unless on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_state{job="hpc-exporter", state=~"allocated|mixed"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"})), "status", "maint", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"reboot_requested|reboot_issued"} unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"allocated|mixed"}), "status", "reboot", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"invalid_reg"}), "status", "inval", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"drain"} and on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"allocated|mixed"} or slurm_node_flag{job="hpc-exporter", flag=~"completing"})), "status", "draining", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"drain"}), "status", "drained", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"fail"} and on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"allocated"} or slurm_node_flag{job="hpc-exporter", flag=~"completing"})), "status", "failing", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"fail"}), "status", "fail", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"completing"} unless on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"down|allocated"}), "status", "completing", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"reserved"} and on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"idle"}), "status", "reserved", "", "")
        or on (cluster, instance, node) label_replace(group by (cluster, instance, node) (slurm_node_flag{job="hpc-exporter", flag=~"planned"} and on (cluster, instance, node) slurm_node_state{job="hpc-exporter", state=~"idle"}), "status", "planned", "", "")
        or on (cluster, instance, node) label_replace(slurm_node_state{job="hpc-exporter"}, "status", "$1", "state", "(.+)")
      )
  - record: slurm_nodes_alloc
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"allocated"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_comp
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"completing"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_down
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"down"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_drain
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"drain.*"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_err
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"error"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_fail
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"fail.*"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_idle
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"idle"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_maint
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"maint"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_mix
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"mixed"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_nodes_resv
    expr: sum by (cluster) (topk by (cluster, node) (1, slurm_node:sinfo_status:info) and slurm_node:sinfo_status:info{status=~"reserved"}) or 0 * max by (cluster) (slurm_node_state{job="hpc-exporter"})
  - record: slurm_node_mem_alloc
    expr: max by (cluster, node) (slurm_node_allocated_memory_bytes{job="hpc-exporter"}) / 2^20 * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_node_mem_total
    expr: max by (cluster, node) (slurm_node_capacity_memory_bytes{job="hpc-exporter"}) / 2^20 * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_node_cpu_alloc
    expr: max by (cluster, node) (slurm_node_allocated_cpus{job="hpc-exporter"}) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_alloc
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_cpus{job="hpc-exporter"}))
  - record: slurm_partition_cpus_allocated
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"} * on (cluster, instance, node) group_left () (slurm_node_allocated_cpus{job="hpc-exporter"})))
  - record: slurm_node_cpu_idle
    expr: max by (cluster, node) ((slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}) unless on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"})) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_idle
    expr: max by (cluster) (sum by (cluster, instance) ((slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}) unless on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"})))
  - record: slurm_partition_cpus_idle
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"} * on (cluster, instance, node) group_left () ((slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}) unless on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}))))
  - record: slurm_node_cpu_other
    expr: max by (cluster, node) ((slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}) and on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"})) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_other
    expr: max by (cluster) (sum by (cluster, instance) ((slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}) and on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"})))
  - record: slurm_partition_cpus_other
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"} * on (cluster, instance, node) group_left () ((slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}) and on (cluster, instance, node) (slurm_node_state{job="hpc-exporter", state=~"down"} or slurm_node_flag{job="hpc-exporter", flag=~"drain"}) or 0 * (slurm_node_capacity_cpus{job="hpc-exporter", node!=""} - slurm_node_allocated_cpus{job="hpc-exporter"}))))
  - record: slurm_node_cpu_total
    expr: max by (cluster, node) (slurm_node_capacity_cpus{job="hpc-exporter"}) * on (cluster, node) group_left (status) topk by (cluster, node) (1, slurm_node:sinfo_status:info)
  - record: slurm_cpus_total
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_cpus{job="hpc-exporter"}))
  - record: slurm_partition_cpus_total
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_node_partition_info{job="hpc-exporter"} * on (cluster, instance, node) group_left () (slurm_node_capacity_cpus{job="hpc-exporter"})))
  - record: slurm_gpus_alloc
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_gpus{job="hpc-exporter"}))
  - record: slurm_gpus_idle
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_gpus{job="hpc-exporter"})) - max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_gpus{job="hpc-exporter"}))
  - record: slurm_gpus_total
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_gpus{job="hpc-exporter"}))
  - record: slurm_gpus_utilization
    expr: max by (cluster) (sum by (cluster, instance) (slurm_node_allocated_gpus{job="hpc-exporter"})) / max by (cluster) (sum by (cluster, instance) (slurm_node_capacity_gpus{job="hpc-exporter"}))
  - record: slurm_queue_pending
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="hpc-exporter", state="pending"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"})
  - record: slurm_queue_running
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="hpc-exporter", state="running"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"})
  - record: slurm_queue_suspended
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="hpc-exporter", state="suspended"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"})
  - record: slurm_queue_completing
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="hpc-exporter", state="completing"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"})
  - record: slurm_queue_configuring
    expr: max by (cluster) (sum by (cluster, instance) (slurm_queue_jobs{job="hpc-exporter", state="configuring"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"})
  - record: slurm_queue_cancelled
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="hpc-exporter", state="cancelled"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
  - record: slurm_queue_completed
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="hpc-exporter", state="completed"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
  - record: slurm_queue_failed
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="hpc-exporter", state="failed"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
  - record: slurm_queue_timeout
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="hpc-exporter", state="timeout"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
  - record: slurm_queue_preempted
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="hpc-exporter", state="preempted"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
  - record: slurm_queue_node_fail
    expr: max by (cluster) (sum by (cluster, instance) (slurm_job_state{job="hpc-exporter", state="node_fail"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"}) unless on (cluster) hpc_exporter_names_withheld{job="hpc-exporter"} == 1
  - record: slurm_queue_pending_dependency
    expr: max by (cluster) (sum by (cluster, instance) (slurm_partition_waiting_jobs{job="hpc-exporter", reason="Dependency"})) or 0 * max by (cluster) (hpc_exporter_omitted{job="hpc-exporter", collector="queue"})
  - record: slurm_partition_jobs_pending
    expr: max by (cluster, partition) (sum by (cluster, instance, partition) (slurm_queue_jobs{job="hpc-exporter", state="pending", partition!=""}))
  - record: slurm_account_jobs_pending
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_jobs{job="hpc-exporter", state="pending", account!=""}))
  - record: slurm_account_jobs_running
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_jobs{job="hpc-exporter", state="running", account!=""}))
  - record: slurm_account_jobs_suspended
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_jobs{job="hpc-exporter", state="suspended", account!=""}))
  - record: slurm_account_cpus_running
    expr: max by (cluster, account) (sum by (cluster, instance, account) (slurm_queue_cpus{job="hpc-exporter", state="running", account!=""}))
  - record: slurm_user_jobs_pending
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_jobs{job="hpc-exporter", state="pending", user!=""}))
  - record: slurm_user_jobs_running
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_jobs{job="hpc-exporter", state="running", user!=""}))
  - record: slurm_user_jobs_suspended
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_jobs{job="hpc-exporter", state="suspended", user!=""}))
  - record: slurm_user_cpus_running
    expr: max by (cluster, user) (sum by (cluster, instance, user) (slurm_queue_cpus{job="hpc-exporter", state="running", user!=""}))
  - record: slurm_account_fairshare
    expr: max by (cluster, account) (slurm_share_factor{job="hpc-exporter", user=""} and on (cluster, instance, account) slurm_share_account_info{job="hpc-exporter", parent="root"})
  - record: slurm_scheduler_threads
    expr: max by (cluster) (slurm_controller_threads{job="hpc-exporter"})
  - record: slurm_scheduler_queue_size
    expr: max by (cluster) (slurm_controller_agent_queue_messages{job="hpc-exporter"})
  - record: slurm_scheduler_dbd_queue_size
    expr: max by (cluster) (slurm_controller_accounting_queue_messages{job="hpc-exporter"})
  - record: slurm_scheduler_last_cycle
    expr: max by (cluster) (slurm_controller_last_cycle_seconds{job="hpc-exporter", scheduler="main"} * 1e6)
  - record: slurm_scheduler_mean_cycle
    expr: max by (cluster) (slurm_controller_mean_cycle_seconds{job="hpc-exporter", scheduler="main"} * 1e6)
  - record: slurm_scheduler_cycle_per_minute
    expr: max by (cluster) (slurm_controller_cycles_total{job="hpc-exporter", scheduler="main"} / on (cluster, instance) ((time() - slurm_controller_statistics_reset_time_seconds{job="hpc-exporter"}) / 60 >= 1))
  - record: slurm_scheduler_backfill_last_cycle
    expr: max by (cluster) (slurm_controller_last_cycle_seconds{job="hpc-exporter", scheduler="backfill"} * 1e6)
  - record: slurm_scheduler_backfill_mean_cycle
    expr: max by (cluster) (slurm_controller_mean_cycle_seconds{job="hpc-exporter", scheduler="backfill"} * 1e6)
  - record: slurm_scheduler_backfill_depth_mean
    expr: max by (cluster) (slurm_controller_mean_depth_jobs{job="hpc-exporter", scheduler="backfill"})
  - record: slurm_scheduler_backfilled_jobs_since_start_total
    expr: max by (cluster) (slurm_controller_backfilled_jobs_total{job="hpc-exporter"})
  - record: slurm_scheduler_backfilled_heterogeneous_total
    expr: max by (cluster) (slurm_controller_backfilled_components_total{job="hpc-exporter"})
