# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.
groups:
- name: hpc-exporter-workqueue
  rules:
  - alert: WorkQueueNoWorkers
    expr: |-
      max by (cluster, manager, project, user) (workqueue_tasks_waiting{job="@scrape_job@"} > 0 and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} == 0)
      unless on (user, project) (
        workqueue_pilot_pending_cause_jobs{job="@scrape_job@", needs_action!="true"} > 0
        and on (cluster, instance, user, project)
        min_over_time(workqueue_pilot_jobs{job="@scrape_job@", state="pending"}[@no_workers_for/2:duration@]) > 0
      )
      unless on (user) (
        workqueue_pilot_pending_cause_jobs{job="@scrape_job@", project="", needs_action!="true"} > 0
        and on (cluster, instance, user, project)
        min_over_time(workqueue_pilot_jobs{job="@scrape_job@", project="", state="pending"}[@no_workers_for/2:duration@]) > 0
      )
      or max by (cluster, manager, project, user) (workqueue_tasks_waiting{job="@scrape_job@"} > 0 and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} == 0) and on (manager, project, user) workqueue_manager_cause_info{job="@scrape_job@", cause=~"worker_jobs_failed|worker_jobs_not_connecting"}
    for: '@no_workers_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Tasks wait, and no worker is connected.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has {{ $value | printf "%.0f" }} tasks waiting and no workers.{{ range printf "group by (cause) (workqueue_manager_cause_info{manager=%q, user=%q})" $labels.manager $labels.user | query | sortByLabel "cause" }}{{ if eq .Labels.cause "tasks_outlast_workers" }} Cause tasks_outlast_workers: Workers keep ending before their tasks do, so the same work is done again. Give the worker jobs a longer time limit, or split the tasks.{{ else if eq .Labels.cause "worker_jobs_pending" }} Cause worker_jobs_pending: Its worker jobs cannot start: they are held, or pass a limit. Look up their reason with squeue, then release them or change their request.{{ else if eq .Labels.cause "workers_timed_out" }} Cause workers_timed_out: Its worker jobs reached their time limit. Submit new workers, or let a factory replace them.{{ else if eq .Labels.cause "workers_preempted" }} Cause workers_preempted: Its worker jobs were preempted. Submit them with --requeue, or to a partition without preemption.{{ else if eq .Labels.cause "workers_cancelled" }} Cause workers_cancelled: Its worker jobs were cancelled. Submit new workers. sacct shows who cancelled the old ones.{{ else if eq .Labels.cause "worker_jobs_failed" }} Cause worker_jobs_failed: Its worker jobs failed. Read the output of one of them before you submit more.{{ else if eq .Labels.cause "worker_jobs_not_connecting" }} Cause worker_jobs_not_connecting: Worker jobs run, but do not connect. Check their project name, port and password, and any firewall on the way.{{ else if eq .Labels.cause "worker_jobs_queued" }} Cause worker_jobs_queued: Its worker jobs wait their turn in Slurm. Wait, or submit smaller or shorter worker jobs.{{ else if eq .Labels.cause "factory_silent" }} Cause factory_silent: Its factory has stopped reporting, so no worker is replaced. Start the factory again, where a logout cannot end it.{{ else if eq .Labels.cause "workers_idled_out" }} Cause workers_idled_out: Its workers left because they got no task. Submit new workers with a longer --timeout, and check that the tasks fit them.{{ else if eq .Labels.cause "workers_lost" }} Cause workers_lost: Its workers broke off their connections, as they do when a batch system ends them. Look up how the worker jobs ended, and submit new ones.{{ else if eq .Labels.cause "workers_left" }} Cause workers_left: Its workers have left. Submit new workers.{{ else if eq .Labels.cause "no_worker_yet" }} Cause no_worker_yet: No worker has ever connected. Submit workers, or check their project name, port and password.{{ end }}{{ end }}'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuenoworkers'
  - alert: WorkQueueNoWorkers
    expr: |-
      max by (cluster, manager, project, user) (workqueue_tasks_waiting{job="@scrape_job@"} > 0 and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} == 0)
      unless (
        max by (cluster, manager, project, user) (workqueue_tasks_waiting{job="@scrape_job@"} > 0 and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} == 0)
        unless on (user, project) (max_over_time(workqueue_pilot_pending_cause_jobs{job="@scrape_job@", needs_action!="true"}[@no_workers_for:duration@]) > 0)
        unless on (user) (max_over_time(workqueue_pilot_pending_cause_jobs{job="@scrape_job@", project="", needs_action!="true"}[@no_workers_for:duration@]) > 0)
        or max by (cluster, manager, project, user) (workqueue_tasks_waiting{job="@scrape_job@"} > 0 and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} == 0) and on (manager, project, user) workqueue_manager_cause_info{job="@scrape_job@", cause=~"worker_jobs_failed|worker_jobs_not_connecting"}
      )
    for: '@no_workers_for:duration@'
    labels:
      severity: info
      needs: managers
    annotations:
      summary: Tasks wait, and no worker is connected.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has {{ $value | printf "%.0f" }} tasks waiting and no workers yet; worker jobs are waiting their turn in Slurm.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuenoworkers'
  - alert: WorkQueueNoProgress
    expr: |-
      max by (cluster, manager, project, user) (
        (workqueue_tasks_unfinished{job="@scrape_job@"} or workqueue_tasks_waiting{job="@scrape_job@"})
        and on (cluster, instance, manager) (
          min_over_time(workqueue_tasks_unfinished{job="@scrape_job@"}[@no_progress_window:duration@]) > 0
          or min_over_time(workqueue_tasks_waiting{job="@scrape_job@"}[@no_progress_window:duration@]) > 0
        )
        and on (cluster, instance, manager) changes(workqueue_tasks_done_total{job="@scrape_job@"}[@no_progress_window:duration@]) == 0
        and on (cluster, instance, manager) workqueue_tasks_done_total{job="@scrape_job@"} offset @no_progress_window:duration@
        and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} > 0
        and on (cluster, instance, manager) workqueue_tasks_running{job="@scrape_job@"} == 0
      )
    for: '@no_progress_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: No task has finished for a long time.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has finished none of its {{ $value | printf "%.0f" }} tasks in @no_progress_window:duration@; none runs, although it has workers.{{ range printf "group by (cause) (workqueue_manager_cause_info{manager=%q, user=%q})" $labels.manager $labels.user | query | sortByLabel "cause" }}{{ if eq .Labels.cause "library_failing" }} Cause library_failing: A library keeps exiting, so its functions cannot run. Set the tuning option watch-library-logfiles to 1, and read the log of the library.{{ else if eq .Labels.cause "task_handed_back" }} Cause task_handed_back: Workers keep handing a task back without running it. Check that its input files exist and fit on the worker''s disk. A worker that is started with -d all tells why.{{ else if eq .Labels.cause "tasks_outlast_workers" }} Cause tasks_outlast_workers: Workers keep ending before their tasks do, so the same work is done again. Give the worker jobs a longer time limit, or split the tasks.{{ else if eq .Labels.cause "straggler" }} Cause straggler: A task has run far longer than the others. Look at it on its host. If it hangs, end its worker, and give tasks a time limit.{{ else if eq .Labels.cause "no_worker_fits" }} Cause no_worker_fits: No worker is large enough for a category. Start larger workers, or lower what the tasks or their category ask for.{{ else if eq .Labels.cause "no_progress" }} Cause no_progress: Tasks wait and workers are idle, but nothing moves. Check that the application calls wait, and that a worker has the GPUs, features and libraries that the tasks ask for.{{ end }}{{ end }}'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuenoprogress'
  - alert: WorkQueueNoProgress
    expr: |-
      max by (cluster, manager, project, user) (
        (workqueue_tasks_unfinished{job="@scrape_job@"} or workqueue_tasks_waiting{job="@scrape_job@"})
        and on (cluster, instance, manager) (
          min_over_time(workqueue_tasks_unfinished{job="@scrape_job@"}[@no_progress_window:duration@]) > 0
          or min_over_time(workqueue_tasks_waiting{job="@scrape_job@"}[@no_progress_window:duration@]) > 0
        )
        and on (cluster, instance, manager) changes(workqueue_tasks_done_total{job="@scrape_job@"}[@no_progress_window:duration@]) == 0
        and on (cluster, instance, manager) workqueue_tasks_done_total{job="@scrape_job@"} offset @no_progress_window:duration@
        and on (cluster, instance, manager) workqueue_workers_connected{job="@scrape_job@"} > 0
        and on (cluster, instance, manager) max_over_time(workqueue_tasks_running{job="@scrape_job@"}[@no_progress_for:duration@]) > 0
      )
    for: '@no_progress_for:duration@'
    labels:
      severity: info
      needs: managers
    annotations:
      summary: No task has finished for a long time.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has finished none of its {{ $value | printf "%.0f" }} tasks in @no_progress_window:duration@; some are running.{{ range printf "group by (cause) (workqueue_manager_cause_info{manager=%q, user=%q})" $labels.manager $labels.user | query | sortByLabel "cause" }}{{ if eq .Labels.cause "library_failing" }} Cause library_failing: A library keeps exiting, so its functions cannot run. Set the tuning option watch-library-logfiles to 1, and read the log of the library.{{ else if eq .Labels.cause "task_handed_back" }} Cause task_handed_back: Workers keep handing a task back without running it. Check that its input files exist and fit on the worker''s disk. A worker that is started with -d all tells why.{{ else if eq .Labels.cause "tasks_outlast_workers" }} Cause tasks_outlast_workers: Workers keep ending before their tasks do, so the same work is done again. Give the worker jobs a longer time limit, or split the tasks.{{ else if eq .Labels.cause "straggler" }} Cause straggler: A task has run far longer than the others. Look at it on its host. If it hangs, end its worker, and give tasks a time limit.{{ else if eq .Labels.cause "no_worker_fits" }} Cause no_worker_fits: No worker is large enough for a category. Start larger workers, or lower what the tasks or their category ask for.{{ else if eq .Labels.cause "no_progress" }} Cause no_progress: Tasks wait and workers are idle, but nothing moves. Check that the application calls wait, and that a worker has the GPUs, features and libraries that the tasks ask for.{{ end }}{{ end }}'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuenoprogress'
  - alert: WorkQueueManagerSilent
    expr: |-
      (
        max by (cluster, manager, project, user) (
          last_over_time(workqueue_tasks_unfinished{job="@scrape_job@"}[30m])
          or last_over_time(workqueue_tasks_waiting{job="@scrape_job@"}[30m])
        ) > 0
        and on (manager, project, user) (
          workqueue_manager_reporting{job="@scrape_job@"} == 0 or workqueue_manager_state{job="@scrape_job@", state!="answering"}
        )
        unless on (manager) workqueue_manager_reporting{job="@scrape_job@"} == 1
      )
      + on (manager) group_left (job_id, state) 0 * (
        topk by (manager) (1, (
            label_replace(workqueue_manager_slurm_job_info{job="@scrape_job@"} * time(), "state", "running", "", "")
            or (
              last_over_time(workqueue_manager_slurm_job_info{job="@scrape_job@"}[40m])
              * on (cluster, instance, job_id) group_left () last_over_time(slurm_job_end_time_seconds{job="@scrape_job@"}[40m])
              * on (cluster, instance, job_id) group_left (state) topk by (cluster, instance, job_id) (1, last_over_time(slurm_job_state{job="@scrape_job@", state=~"boot_fail|deadline|failed|node_fail|out_of_memory|preempted|timeout"}[40m]))
            )
          ))
        >= on (manager) group_left ()
        max by (manager) (last_over_time(workqueue_start_time_seconds{job="@scrape_job@"}[40m]))
      )
    for: '@silent_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: A manager fell silent with work unfinished.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} fell silent with {{ $value | printf "%.0f" }} tasks unfinished; its Slurm job {{ $labels.job_id }} is in state {{ $labels.state }}.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuemanagersilent'
  - alert: WorkQueueManagerSilent
    expr: |-
      max by (cluster, manager, project, user) (
        last_over_time(workqueue_tasks_unfinished{job="@scrape_job@"}[30m])
        or last_over_time(workqueue_tasks_waiting{job="@scrape_job@"}[30m])
      ) > 0
      and on (manager, project, user) (
        workqueue_manager_reporting{job="@scrape_job@"} == 0 or workqueue_manager_state{job="@scrape_job@", state!="answering"}
      )
      unless on (manager) workqueue_manager_reporting{job="@scrape_job@"} == 1
      unless on (manager) (
        topk by (manager) (1, (
            label_replace(workqueue_manager_slurm_job_info{job="@scrape_job@"} * time(), "state", "running", "", "")
            or (
              last_over_time(workqueue_manager_slurm_job_info{job="@scrape_job@"}[40m])
              * on (cluster, instance, job_id) group_left () last_over_time(slurm_job_end_time_seconds{job="@scrape_job@"}[40m])
              * on (cluster, instance, job_id) group_left (state) topk by (cluster, instance, job_id) (1, last_over_time(slurm_job_state{job="@scrape_job@", state=~"boot_fail|deadline|failed|node_fail|out_of_memory|preempted|timeout"}[40m]))
            )
          ))
        >= on (manager) group_left ()
        max by (manager) (last_over_time(workqueue_start_time_seconds{job="@scrape_job@"}[40m]))
      )
      unless on (manager) workqueue_manager_cause_info{job="@scrape_job@", cause="manager_died"}
    for: '@silent_for:duration@'
    labels:
      severity: info
      needs: managers
    annotations:
      summary: A manager fell silent with work unfinished.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} fell silent with {{ $value | printf "%.0f" }} tasks unfinished. It may have exited without a last report.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuemanagersilent'
  - alert: WorkQueueTasksFailing
    expr: |-
      max by (cluster, manager, project, user) (
        (
          (
            (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_failed_total{job="@scrape_job@"}[@task_failure_window:duration@])) and group by (cluster, instance, manager, project, user) (workqueue_tasks_failed_total{job="@scrape_job@"}) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_failed_total{job="@scrape_job@"} offset @task_failure_window:duration@))
            + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_failed_total{job="@scrape_job@"}[@task_failure_window:duration@])) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_failed_total{job="@scrape_job@"}))
            or sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_failed_total{job="@scrape_job@"}[@task_failure_window:duration@]))
          )
        ) >= @task_failures@
        > @task_failure_share@ * (
          (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_done_total{job="@scrape_job@"}[@task_failure_window:duration@])) and group by (cluster, instance, manager, project, user) (workqueue_tasks_done_total{job="@scrape_job@"}) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_done_total{job="@scrape_job@"} offset @task_failure_window:duration@))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_done_total{job="@scrape_job@"}[@task_failure_window:duration@])) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_done_total{job="@scrape_job@"}))
          or sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_done_total{job="@scrape_job@"}[@task_failure_window:duration@]))
        )
      )
    for: '@task_failure_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Many tasks fail.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} had {{ $value | printf "%.0f" }} tasks fail in @task_failure_window:duration@.{{ range printf "group by (cause) (workqueue_manager_cause_info{manager=%q, user=%q})" $labels.manager $labels.user | query | sortByLabel "cause" }}{{ if eq .Labels.cause "library_failing" }} Cause library_failing: A library keeps exiting, so its functions cannot run. Set the tuning option watch-library-logfiles to 1, and read the log of the library.{{ else if eq .Labels.cause "bad_host" }} Cause bad_host: Tasks fail on one host, and succeed elsewhere. Block the host in the manager, or exclude it from the worker jobs. Then rerun those tasks.{{ else if eq .Labels.cause "nonzero_exits" }} Cause nonzero_exits: Tasks exit with a code other than 0, which the manager counts as success. Read the output of one of them.{{ else if eq .Labels.cause "tasks_failing" }} Cause tasks_failing: Tasks end without success. Check their input and output files, and read the output of one of them.{{ else if eq .Labels.cause "limit_exceeded" }} Cause limit_exceeded: Tasks are stopped at a resource limit. Raise that limit for the category.{{ end }}{{ end }}'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuetasksfailing'
  - alert: WorkQueueTasksExhausted
    expr: |-
      max by (cluster, manager, project, user) (
        (
          (
            (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_exhausted_total{job="@scrape_job@"}[@task_failure_window:duration@])) and group by (cluster, instance, manager, project, user) (workqueue_tasks_exhausted_total{job="@scrape_job@"}) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_exhausted_total{job="@scrape_job@"} offset @task_failure_window:duration@))
            + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_exhausted_total{job="@scrape_job@"}[@task_failure_window:duration@])) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_exhausted_total{job="@scrape_job@"}))
            or sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_exhausted_total{job="@scrape_job@"}[@task_failure_window:duration@]))
          )
        ) >= @task_failures@
        > @task_failure_share@ * (
          (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_done_total{job="@scrape_job@"}[@task_failure_window:duration@])) and group by (cluster, instance, manager, project, user) (workqueue_tasks_done_total{job="@scrape_job@"}) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_done_total{job="@scrape_job@"} offset @task_failure_window:duration@))
          + ignoring (instance) group_left () max without (instance) (sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_done_total{job="@scrape_job@"}[@task_failure_window:duration@])) unless group by (cluster, instance, manager, project, user) (workqueue_tasks_done_total{job="@scrape_job@"}))
          or sum by (cluster, instance, manager, project, user) (increase(workqueue_tasks_done_total{job="@scrape_job@"}[@task_failure_window:duration@]))
        )
      )
    for: '@task_failure_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Many tasks pass their resource limits.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} had {{ $value | printf "%.0f" }} attempts stopped at a resource limit in @task_failure_window:duration@.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuetasksexhausted'
  - alert: WorkQueueNoWorkerFits
    expr: |-
      max by (cluster, manager, project, user, category) (
        workqueue_category_tasks_waiting{job="@scrape_job@"}
        and on (cluster, instance, manager, category) label_replace(workqueue_manager_cause_subject_info{job="@scrape_job@", cause="no_worker_fits"}, "category", "$1", "subject", "(.*)")
      )
    for: '@no_fit_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: No connected worker is large enough for a category.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has {{ $value | printf "%.0f" }} tasks waiting in category {{ $labels.category | printf "%q" }}, which none of its workers fits.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuenoworkerfits'
  - alert: WorkQueueWorkersIdle
    expr: |-
      max by (cluster, manager, project, user) (
        workqueue_workers_idle{job="@scrape_job@"} >= @idle_workers@
        >= @idle_worker_share@ * workqueue_workers_connected{job="@scrape_job@"}
        and on (cluster, instance, manager) workqueue_tasks_waiting{job="@scrape_job@"} == 0
      )
    for: '@idle_workers_for:duration@'
    labels:
      severity: info
      needs: managers
    annotations:
      summary: Workers are held with nothing to do.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has {{ $value | printf "%.0f" }} idle workers and no task waiting.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueueworkersidle'
  - alert: WorkQueueWorkerJobsNotConnecting
    expr: min by (cluster, user) (workqueue_pilot_unconnected_jobs{job="@scrape_job@", user!=""}) > 0
    for: '@unconnected_for:duration@'
    labels:
      severity: warning
      needs: jobs
    annotations:
      summary: Worker jobs run, but have not joined a manager.
      description: '{{ $value | printf "%.0f" }} running worker jobs of {{ $labels.user }} have not connected to a manager.'
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-pilots?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueueworkerjobsnotconnecting'
  - alert: WorkQueueManagerNearTimeLimit
    expr: |-
      max by (cluster, manager, project, user) (workqueue_manager_time_left_seconds{job="@scrape_job@"}) < @manager_time_left@
      and on (manager)
      min by (manager) (workqueue_manager_time_left_seconds{job="@scrape_job@"}) < max by (manager) (time() - workqueue_start_time_seconds{job="@scrape_job@"}) * (1 / @manager_time_used_share@ - 1)
      and on (manager)
      max by (manager) (workqueue_tasks_unfinished{job="@scrape_job@"})
      > max by (manager) (deriv(workqueue_tasks_done_total{job="@scrape_job@"}[15m])) * min by (manager) (workqueue_manager_time_left_seconds{job="@scrape_job@"})
      and on (manager) workqueue_manager_reporting{job="@scrape_job@"} == 1
    for: '@manager_time_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: A manager's Slurm job will end before its work does.
      description: Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has {{ $value | humanizeDuration }} left of its Slurm job, too little for its tasks at their present pace.
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuemanagerneartimelimit'
  - alert: WorkQueueBadHost
    expr: max by (cluster, manager, project, user, cause, subject) (workqueue_manager_cause_subject_info{job="@scrape_job@", cause="bad_host"})
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Tasks fail on one host, and succeed elsewhere.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has tasks that fail on host {{ $labels.subject | printf "%q" }}. Cause bad_host: Tasks fail on one host, and succeed elsewhere. Block the host in the manager, or exclude it from the worker jobs. Then rerun those tasks.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuebadhost'
  - alert: WorkQueueNonzeroExits
    expr: |-
      max by (cluster, manager, project, user, cause, subject) (workqueue_manager_cause_subject_info{job="@scrape_job@", cause="nonzero_exits"})
      and on (manager, project, user, subject) (
        label_replace((
            sum by (cluster, instance, manager, project, user, category) (workqueue_task_results_total{job="@scrape_job@", result="nonzero_exit"}) >= @task_failures@
            >= @task_failure_share@ * sum by (cluster, instance, manager, project, user, category) (workqueue_task_results_total{job="@scrape_job@"})
            or sum by (cluster, instance, manager, project, user, category) (increase(workqueue_task_results_total{job="@scrape_job@", result="nonzero_exit"}[@task_failure_window:duration@])) >= @task_failures@
            >= @task_failure_share@ * sum by (cluster, instance, manager, project, user, category) (increase(workqueue_task_results_total{job="@scrape_job@"}[@task_failure_window:duration@]))
          ), "subject", "$1", "category", "(.*)")
      )
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Tasks exit with a code other than 0, which the manager counts as success.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has failing tasks in category {{ $labels.subject | printf "%q" }}. Cause nonzero_exits: Tasks exit with a code other than 0, which the manager counts as success. Read the output of one of them.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuenonzeroexits'
  - alert: WorkQueueAppsFailing
    expr: |-
      max by (cluster, manager, project, user, cause, subject) (workqueue_manager_cause_subject_info{job="@scrape_job@", cause="apps_failed"})
      and on (manager, project, user, subject) (
        label_replace((
            sum by (cluster, instance, manager, project, user, category) (workqueue_task_results_total{job="@scrape_job@", result="app_failed"}) >= @task_failures@
            >= @task_failure_share@ * sum by (cluster, instance, manager, project, user, category) (workqueue_task_results_total{job="@scrape_job@"})
            or sum by (cluster, instance, manager, project, user, category) (increase(workqueue_task_results_total{job="@scrape_job@", result="app_failed"}[@task_failure_window:duration@])) >= @task_failures@
            >= @task_failure_share@ * sum by (cluster, instance, manager, project, user, category) (increase(workqueue_task_results_total{job="@scrape_job@"}[@task_failure_window:duration@]))
          ), "subject", "$1", "category", "(.*)")
      )
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Apps of Parsl have raised exceptions.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has failing calls of the app {{ $labels.subject | printf "%q" }}. Cause apps_failed: Apps of Parsl have raised exceptions. Read the traceback of one of them in parsl.log.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueueappsfailing'
  - alert: WorkQueueManagerDied
    expr: max by (cluster, manager, project, user, cause) (workqueue_manager_cause_info{job="@scrape_job@", cause="manager_died"})
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: The manager died before its tasks were finished.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has gone. Cause manager_died: The manager died before its tasks were finished. Read the end of the application''s output, and start it again where a logout or a limit cannot end it.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuemanagerdied'
  - alert: WorkQueueTasksOutlastWorkers
    expr: |-
      max by (cluster, manager, project, user, cause) (workqueue_manager_cause_info{job="@scrape_job@", cause="tasks_outlast_workers"})
      unless on (manager, project, user) workqueue_manager_reporting{job="@scrape_job@"} == 0
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Workers keep ending before their tasks do, so the same work is done again.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} keeps losing work. Cause tasks_outlast_workers: Workers keep ending before their tasks do, so the same work is done again. Give the worker jobs a longer time limit, or split the tasks.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuetasksoutlastworkers'
  - alert: WorkQueueFactorySilent
    expr: |-
      max by (cluster, manager, project, user, cause) (workqueue_manager_cause_info{job="@scrape_job@", cause="factory_silent"})
      unless on (manager, project, user) workqueue_manager_reporting{job="@scrape_job@"} == 0
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: Its factory has stopped reporting, so no worker is replaced.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has tasks waiting. Cause factory_silent: Its factory has stopped reporting, so no worker is replaced. Start the factory again, where a logout cannot end it.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuefactorysilent'
  - alert: WorkQueueStraggler
    expr: |-
      max by (cluster, manager, project, user, cause, subject) (workqueue_manager_cause_subject_info{job="@scrape_job@", cause="straggler"})
      unless on (manager, project, user) workqueue_manager_reporting{job="@scrape_job@"} == 0
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: A task has run far longer than the others.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} waits for a task of category {{ $labels.subject | printf "%q" }}. Cause straggler: A task has run far longer than the others. Look at it on its host. If it hangs, end its worker, and give tasks a time limit.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuestraggler'
  - alert: WorkQueueLibraryFailing
    expr: max by (cluster, manager, project, user, cause) (workqueue_manager_cause_info{job="@scrape_job@", cause="library_failing"})
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: A library keeps exiting, so its functions cannot run.
      description: 'Manager {{ $labels.manager | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} has function calls that do not run. Cause library_failing: A library keeps exiting, so its functions cannot run. Set the tuning option watch-library-logfiles to 1, and read the log of the library.'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueuelibraryfailing'
  - alert: WorkQueueWorkflowStuck
    expr: max by (cluster, workflow, project, user, cause) (workqueue_workflow_cause_info{job="@scrape_job@", cause=~"rule_job_ended|rule_job_pending|workflow_stuck"})
    for: '@cause_for:duration@'
    labels:
      severity: warning
      needs: managers
    annotations:
      summary: A Makeflow does not get on.
      description: 'Workflow {{ $labels.workflow | printf "%q" }} (project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }} is stuck.{{ if eq $labels.cause "rule_job_ended" }} Cause rule_job_ended: The Slurm job of a rule has ended, but Makeflow still waits for it. Restart Makeflow, which then runs the rule again.{{ else if eq $labels.cause "rule_job_pending" }} Cause rule_job_pending: The Slurm job of a rule cannot start: it is held, or passes a limit. Look up its reason with squeue, then release it or change its request.{{ else if eq $labels.cause "workflow_stuck" }} Cause workflow_stuck: No rule has started or ended for far longer than its rules take. Look at the rules that still run. Makeflow continues where it stopped if you restart it.{{ end }}'
      page_url: '@exporter@/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-workqueue?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}{{ with $labels.user }}&var-user={{ . | urlquery }}{{ end }}{{ with $labels.manager }}&var-manager={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#workqueueworkflowstuck'
  - alert: HpcExporterManagerRefuses
    expr: |-
      max by (cluster, manager) (workqueue_manager_state{job="@scrape_job@", state="refusing"})
      unless on (manager) workqueue_manager_info{job="@scrape_job@"}
    for: '@flawed_view_for:duration@'
    labels:
      severity: warning
    annotations:
      summary: A manager refuses the exporter's queries.
      description: Manager {{ $labels.manager | printf "%q" }} does not accept the TLS or password settings, and no catalog lists it.
      page_url: '@exporter@/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}'
      dashboard_url: '@grafana@/d/hpc-exporter?from=now-24h&to=now{{ with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}'
      runbook_url: '@runbook@#hpcexportermanagerrefuses'
