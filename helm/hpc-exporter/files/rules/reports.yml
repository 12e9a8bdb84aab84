# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-reports
  interval: 30m
  rules:
  - record: slurm_report:allocated_cpu_seconds_total
    expr: max_over_time(slurm_allocated_cpu_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:allocated_gpu_seconds_total
    expr: max_over_time(slurm_allocated_gpu_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:allocated_billing_seconds_total
    expr: max_over_time(slurm_allocated_billing_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_cpu_used_seconds_total
    expr: max_over_time(slurm_accounted_cpu_used_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_cpu_allocated_seconds_total
    expr: max_over_time(slurm_accounted_cpu_allocated_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_memory_peak_byte_seconds_total
    expr: max_over_time(slurm_accounted_memory_peak_byte_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_memory_allocated_byte_seconds_total
    expr: max_over_time(slurm_accounted_memory_allocated_byte_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_gpu_peak_seconds_total
    expr: max_over_time(slurm_accounted_gpu_peak_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_gpu_allocated_seconds_total
    expr: max_over_time(slurm_accounted_gpu_allocated_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_runtime_seconds_total
    expr: max_over_time(slurm_accounted_runtime_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_time_limit_seconds_total
    expr: max_over_time(slurm_accounted_time_limit_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:accounted_energy_joules_total
    expr: max_over_time(slurm_accounted_energy_joules_total{job="@scrape_job@"}[30m])
  - record: slurm_report:capacity_cpu_seconds_total
    expr: max_over_time(slurm_capacity_cpu_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:capacity_gpu_seconds_total
    expr: max_over_time(slurm_capacity_gpu_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:unavailable_cpu_seconds_total
    expr: max_over_time(slurm_unavailable_cpu_seconds_total{job="@scrape_job@"}[30m])
  - record: slurm_report:queue_wait_seconds_bucket
    expr: max_over_time(slurm_queue_wait_seconds_bucket{job="@scrape_job@"}[30m])
  - record: slurm_report:queue_wait_seconds_sum
    expr: max_over_time(slurm_queue_wait_seconds_sum{job="@scrape_job@"}[30m])
  - record: slurm_report:queue_wait_seconds_count
    expr: max_over_time(slurm_queue_wait_seconds_count{job="@scrape_job@"}[30m])
