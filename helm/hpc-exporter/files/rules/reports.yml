# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-reports
  interval: 30m
  rules:
  - record: slurm_report:allocated_cpu_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:allocated_cpu_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:allocated_gpu_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:allocated_gpu_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:allocated_billing_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:allocated_billing_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_cpu_used_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_cpu_used_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_cpu_allocated_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_cpu_allocated_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_memory_peak_byte_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_memory_peak_byte_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_memory_allocated_byte_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_memory_allocated_byte_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_gpu_peak_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_gpu_peak_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_gpu_allocated_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_gpu_allocated_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_runtime_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_runtime_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_time_limit_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_time_limit_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:accounted_energy_joules:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:accounted_energy_joules:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:capacity_cpu_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:capacity_cpu_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:capacity_gpu_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:capacity_gpu_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:unavailable_cpu_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:unavailable_cpu_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:queue_wait_seconds_bucket:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:queue_wait_seconds_bucket:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:queue_wait_seconds_sum:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:queue_wait_seconds_sum:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:queue_wait_seconds_count:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:queue_wait_seconds_count:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:allocated_memory_byte_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:allocated_memory_byte_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_allocated_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:capacity_memory_byte_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:capacity_memory_byte_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_capacity_memory_byte_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:stranded_gpu_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:stranded_gpu_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_stranded_gpu_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:queue_gpu_wait_seconds_bucket:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:queue_gpu_wait_seconds_bucket:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_bucket{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:queue_gpu_wait_seconds_sum:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:queue_gpu_wait_seconds_sum:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_sum{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:queue_gpu_wait_seconds_count:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[1m]) unless last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:queue_gpu_wait_seconds_count:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[1m]) - last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[1m]) and last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_queue_gpu_wait_seconds_count{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:counted_seconds:increase30m
    expr: |-
      sum without (instance, part) (
        sum_over_time((
            (last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[30m] offset 1m))
            and on (cluster, instance) bottomk by (cluster) (1,
              (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
              and on (cluster, instance) (
                group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                or on (cluster) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
              )
            )
          )[1799999ms:1m] offset 1m)
        or label_replace((
            sum_over_time((
                (last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) - last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[3d] offset 31m) >= 0
            or sum_over_time((
                (last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[1m]) unless last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[30m] offset 1m))
                and on (cluster, instance) bottomk by (cluster) (1,
                  (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                  and on (cluster, instance) (
                    group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                    or on (cluster) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                  )
                )
              )[1799999ms:1m] offset 1m) * on (cluster, instance) group_left () (
              group by (cluster, instance) (last_over_time(up{job="@scrape_job@"}[3d] offset 31m))
              unless on (cluster, instance) (
                last_over_time(process_start_time_seconds{job="@scrape_job@"}[31m]) < time() - 259200
                unless on (cluster) last_over_time(slurm_report:counted_seconds:increase30m[4290m])
              )
              or 0 * group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[31m]))
            )
          ), "part", "after a gap", "", "")
        or label_replace(sum_over_time((
              (last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[1m]) - last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[30m] offset 1m) >= 0 or 1 * last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[1m]) and last_over_time(slurm_counted_seconds_total{job="@scrape_job@"}[30m] offset 1m))
              and on (cluster, instance) bottomk by (cluster) (1,
                (last_over_time(process_start_time_seconds{job="@scrape_job@"}[3m] offset -1m) or on (cluster, instance) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)))
                and on (cluster, instance) (
                  group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m)) and group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset 1m))
                  or on (cluster) group by (cluster, instance) (last_over_time(slurm_counted_seconds_total{job="@scrape_job@", instance!=""}[2m] offset -1m))
                )
              )
              and on (cluster) last_over_time(slurm_report:recorded[150m])
              unless on (cluster) last_over_time(slurm_report:recorded[9000s] offset -9059s)
            )[7199999ms:1m] offset 31m), "part", "missed", "", "")
      )
  - record: slurm_report:recorded
    expr: group by (cluster) (last_over_time(up{job="@scrape_job@"}[3d]))
