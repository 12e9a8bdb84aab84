# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-recording
  rules:
  - record: slurm_account:ancestor:info
    expr: |-
      label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
      or max by (cluster, account, ancestor) (
        label_replace((
            (
              label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
              or max by (cluster, account, ancestor) (
                label_replace((
                    (
                      label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                      or max by (cluster, account, ancestor) (
                        label_replace((
                            (
                              label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                              or max by (cluster, account, ancestor) (
                                label_replace((
                                    (
                                      label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                      or max by (cluster, account, ancestor) (
                                        label_replace((
                                            (
                                              label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                              or max by (cluster, account, ancestor) (
                                                label_replace((
                                                    (
                                                      label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                                      or max by (cluster, account, ancestor) (
                                                        label_replace((
                                                            (
                                                              label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                                              or max by (cluster, account, ancestor) (
                                                                label_replace((
                                                                    (label_replace(max by (cluster, account) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)"))
                                                                    * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                                                                      label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                                                    )
                                                                  ), "ancestor", "$1", "parent", "(.+)")
                                                              )
                                                            )
                                                            * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                                                              label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                                            )
                                                          ), "ancestor", "$1", "parent", "(.+)")
                                                      )
                                                    )
                                                    * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                                                      label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                                    )
                                                  ), "ancestor", "$1", "parent", "(.+)")
                                              )
                                            )
                                            * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                                              label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                            )
                                          ), "ancestor", "$1", "parent", "(.+)")
                                      )
                                    )
                                    * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                                      label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                                    )
                                  ), "ancestor", "$1", "parent", "(.+)")
                              )
                            )
                            * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                              label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                            )
                          ), "ancestor", "$1", "parent", "(.+)")
                      )
                    )
                    * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
                      label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
                    )
                  ), "ancestor", "$1", "parent", "(.+)")
              )
            )
            * on (cluster, ancestor) group_left (parent) topk by (cluster, ancestor) (1,
              label_replace(max by (cluster, account, parent) (slurm_share_account_info{job="@scrape_job@"}), "ancestor", "$1", "account", "(.+)")
            )
          ), "ancestor", "$1", "parent", "(.+)")
      )
  - record: slurm_job:cpu_efficiency:ratio
    expr: |-
      max by (cluster, job_id, user, account, partition) (
        (slurm_job_cpu_used_cores{job="@scrape_job@"} / on (cluster, instance, job_id) (slurm_job_cpus{job="@scrape_job@"} > 0))
        * on (cluster, instance, job_id) group_left (user, account, partition)
        topk by (cluster, instance, job_id) (1, slurm_job_state{job="@scrape_job@", state="running"})
      )
  - record: slurm_job:memory_efficiency:ratio
    expr: |-
      max by (cluster, job_id, user, account, partition) (
        (slurm_job_memory_used_bytes{job="@scrape_job@"} / on (cluster, instance, job_id) (slurm_job_memory_bytes{job="@scrape_job@"} > 0))
        * on (cluster, instance, job_id) group_left (user, account, partition)
        topk by (cluster, instance, job_id) (1, slurm_job_state{job="@scrape_job@", state="running"})
      )
  - record: slurm_account:accounted_cpu_used_seconds:rate5m
    expr: max by (cluster, account) (sum by (cluster, instance, account) (rate(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[5m])))
  - record: slurm_account:accounted_cpu_allocated_seconds:rate5m
    expr: max by (cluster, account) (sum by (cluster, instance, account) (rate(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[5m])))
  - record: slurm_account:cpu_efficiency:ratio_1d
    expr: sum_over_time(slurm_account:accounted_cpu_used_seconds:rate5m[1d]) / (sum_over_time(slurm_account:accounted_cpu_allocated_seconds:rate5m[1d]) > 0)
  - record: slurm_account:accounted_memory_peak_byte_seconds:rate5m
    expr: max by (cluster, account) (sum by (cluster, instance, account) (rate(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[5m])))
  - record: slurm_account:accounted_memory_allocated_byte_seconds:rate5m
    expr: max by (cluster, account) (sum by (cluster, instance, account) (rate(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[5m])))
  - record: slurm_account:memory_efficiency:ratio_1d
    expr: sum_over_time(slurm_account:accounted_memory_peak_byte_seconds:rate5m[1d]) / (sum_over_time(slurm_account:accounted_memory_allocated_byte_seconds:rate5m[1d]) > 0)
  - record: node_gpu:dcgm_utilization:ratio
    expr: |-
      max by (cluster, node, gpu_index) (
        label_replace(label_replace(label_replace(
              DCGM_FI_DEV_GPU_UTIL < 1e+12 unless on (instance) DCGM_FI_DEV_FB_USED{GPU_I_ID!=""},
              "node", "$1", "Hostname", "([^.]+).*"),
            "node", "$1", "hostname", "([^.]+).*"),
          "gpu_index", "$1", "gpu", "(.+)")
      ) / 100
  - record: slurm_job_gpu:dcgm_utilization:ratio
    expr: |-
      max by (cluster, job_id, node, gpu_index) (
        slurm_job_gpu_info{job="@scrape_job@"} * on (cluster, node, gpu_index) group_left () node_gpu:dcgm_utilization:ratio
        or slurm_job_gpu_info{job="@scrape_job@"} * on (node, gpu_index) group_left () node_gpu:dcgm_utilization:ratio{cluster=""}
      )
  - record: node_gpu:dcgm_memory_used:bytes
    expr: |-
      max by (cluster, node, gpu_index) (
        label_replace(label_replace(label_replace(
              DCGM_FI_DEV_FB_USED < 1e+12 unless on (instance) DCGM_FI_DEV_FB_USED{GPU_I_ID!=""},
              "node", "$1", "Hostname", "([^.]+).*"),
            "node", "$1", "hostname", "([^.]+).*"),
          "gpu_index", "$1", "gpu", "(.+)")
      ) * 2^20
  - record: slurm_job_gpu:dcgm_memory_used:bytes
    expr: |-
      max by (cluster, job_id, node, gpu_index) (
        slurm_job_gpu_info{job="@scrape_job@"} * on (cluster, node, gpu_index) group_left () node_gpu:dcgm_memory_used:bytes
        or slurm_job_gpu_info{job="@scrape_job@"} * on (node, gpu_index) group_left () node_gpu:dcgm_memory_used:bytes{cluster=""}
      )
  - record: node_gpu:dcgm_power:watts
    expr: |-
      max by (cluster, node, gpu_index) (
        label_replace(label_replace(label_replace(
              DCGM_FI_DEV_POWER_USAGE < 1e+12 unless on (instance) DCGM_FI_DEV_FB_USED{GPU_I_ID!=""},
              "node", "$1", "Hostname", "([^.]+).*"),
            "node", "$1", "hostname", "([^.]+).*"),
          "gpu_index", "$1", "gpu", "(.+)")
      )
  - record: slurm_job_gpu:dcgm_power:watts
    expr: |-
      max by (cluster, job_id, node, gpu_index) (
        slurm_job_gpu_info{job="@scrape_job@"} * on (cluster, node, gpu_index) group_left () node_gpu:dcgm_power:watts
        or slurm_job_gpu_info{job="@scrape_job@"} * on (node, gpu_index) group_left () node_gpu:dcgm_power:watts{cluster=""}
      )
  - record: slurm_gpu_type:utilization:max
    expr: max by (cluster, gpu_type) ((slurm_job_gpus{job="@scrape_job@"} > bool 0) * on (cluster, instance, job_id) group_left () slurm_job_gpu_utilization_ratio{job="@scrape_job@"})
  - record: slurm_job:gpu_utilization:ratio
    expr: |-
      max by (cluster, job_id, user, account, partition) (
        slurm_job_state{job="@scrape_job@", state="running"}
        * on (cluster, job_id) group_left () (
          (
            avg by (cluster, job_id) (slurm_job_gpu:dcgm_utilization:ratio)
            and count by (cluster, job_id) (slurm_job_gpu:dcgm_utilization:ratio)
            == max by (cluster, job_id) (sum by (cluster, instance, job_id) (slurm_job_gpus{job="@scrape_job@"}))
          )
          or (
            max by (cluster, job_id) (slurm_job_gpu_utilization_ratio{job="@scrape_job@"})
            unless on (cluster, job_id) (
              slurm_job_gpus{job="@scrape_job@"}
              unless on (cluster, gpu_type) max_over_time(slurm_gpu_type:utilization:max[1d]) > 0
            )
          )
        )
      )
