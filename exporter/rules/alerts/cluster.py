"""Alerts for operators about a cluster's queue and controller. None has a `user`."""

from exporter.core.thresholds import Thresholds
from exporter.rules import promql
from exporter.rules.model import IN_CLUSTER, PERCENT, WHOLE, Alert, Severity, View, jobs_page
from exporter.rules.promql import duration, nested, once

# PrivateData can empty the label.
_IN_PARTITION = "{{ with $labels.partition }} in partition {{ . }}{{ end }}"


def alerts(limits: Thresholds) -> list[Alert]:
    return [*_surge(limits), *_queue(limits), *_controller(limits), _flood(limits)]


def _surge(limits: Thresholds) -> list[Alert]:
    """One user's broken array is theirs to hear of, even beside others' usual few failures."""
    window, share = duration(limits.surge_window), limits.surge_share
    same = "on (cluster, instance, partition)"

    def summed(selector: str, labels: str = "") -> str:
        endings = f"slurm_jobs_ended_total{{{selector}}}"
        return promql.gained_lately(endings, window, f"partition {labels}")

    def counted(owners: str) -> str:
        return f"count by (cluster, instance, partition) {nested(owners)}"

    def several(failures: str) -> str:
        enough = f"{failures} >= {limits.surge_account_failures}"
        return f"{counted(enough)} >= {limits.surge_accounts}"

    ended = summed('account!=""', "account")
    failed = summed(f'{promql.FAILED}, account!=""', "account")
    mostly_failing = f"{failed}\n> {share} * {ended}"
    # Without accounts, the users of the failed jobs that Slurm still lists stand in for them.
    by_user = f"""
        count by (cluster, instance, partition, user) (
          slurm_job_state{{{promql.FAILED}, account=""}}
        )"""
    surge = f"{summed(promql.FAILED)} >= {limits.surge_failures}\n> {share} * {summed('')}"
    widespread = f"""
        {several(mostly_failing)}
        and {counted(mostly_failing)} > {share} * {counted(f"{ended} > 0")}
        or {several(by_user)}
    """
    text = f"{WHOLE} jobs failed{_IN_PARTITION}{IN_CLUSTER} in {window}."
    tiers: list[tuple[Severity, str, str]] = [
        ("warning", text, f"{same} {nested(widespread)}"),
        (
            "info",
            f"{text} PrivateData hides whether they are all one user's.",
            "on (cluster, instance) hpc_exporter_names_withheld == 1",
        ),
    ]
    return [
        Alert(
            "SlurmFailureSurge",
            severity,
            "Most jobs of a partition fail.",
            description,
            once(f"{surge}\nand {condition}", "partition"),
            "jobs",
            has_partition=True,
        )
        for severity, description, condition in tiers
    ]


def _queue(limits: Thresholds) -> list[Alert]:
    of_account = 'slurm_limit_used{account!="", user=""} / (slurm_limit_maximum > 0)'
    return [
        Alert(
            "SlurmLongWait",
            "info",
            "A job has waited long to start.",
            "A job has been eligible for {{ $value | humanizeDuration }}"
            f"{_IN_PARTITION}{IN_CLUSTER}.",
            f"{once('slurm_partition_longest_wait_seconds', 'partition')} > {limits.long_wait}",
            "jobs",
            limits.long_wait_for,
            has_partition=True,
        ),
        Alert(
            "SlurmAccountAtLimit",
            "info",
            "An account is at one of its limits.",
            f"Account {{{{ $labels.account }}}}{IN_CLUSTER} is at {PERCENT} of its limit "
            "{{ $labels.limit }} on {{ $labels.resource }}"
            "{{ with $labels.qos }} in QOS {{ . }}{{ end }}.",
            f"{once(of_account, 'qos account partition limit resource')} >= {limits.limit_share}",
            "limits",
            limits.limit_for,
            has_partition=True,
        ),
    ]


def _controller(limits: Thresholds) -> list[Alert]:
    def above(name: str, summary: str, description: str, figure: str, limit: float) -> Alert:
        text, expression = f"slurmctld{IN_CLUSTER} {description}", f"{once(figure)} > {limit}"
        return Alert(name, "warning", summary, text, expression, "scheduler", limits.controller_for)

    # If one replica is answered sooner, the delay is on the other's host.
    answer = f"min by (cluster) {nested(promql.ANSWER_SECONDS)}"
    overloaded = f"""
        {answer} > {limits.controller_answer}
        or {answer}
        and {once("avg_over_time(slurm_controller_threads[5m])")} > {limits.controller_threads}
    """
    return [
        above(
            "SlurmSchedulerSlow",
            "The main scheduler's cycles are long.",
            "takes {{ $value | humanizeDuration }} for a scheduling cycle, and answers nobody "
            "meanwhile.",
            'avg_over_time(slurm_controller_last_cycle_seconds{scheduler="main"}[5m])',
            limits.scheduler_cycle,
        ),
        Alert(
            "SlurmControllerOverloaded",
            "warning",
            "Requests pile up at slurmctld.",
            f"slurmctld{IN_CLUSTER} takes {{{{ $value | humanizeDuration }}}} to answer a request.",
            overloaded,
            "scheduler",
            limits.controller_for,
        ),
        Alert(
            "SlurmControllerDown",
            "warning",
            "One of several controllers does not answer.",
            f"The {{{{ $labels.role }}}} controller {{{{ $labels.controller }}}}{IN_CLUSTER} "
            "does not answer; another still does.",
            f"{once('slurm_controller_up', 'controller role')} == 0\n"
            "and on (cluster) slurm_controller_up == 1",
            "scheduler",
            limits.down_for,
        ),
        above(
            "SlurmAccountingBacklog",
            "Accounting records are not reaching slurmdbd.",
            f"holds {WHOLE} messages for slurmdbd.",
            "slurm_controller_accounting_queue_messages",
            limits.accounting_backlog,
        ),
    ]


def _flood(limits: Thresholds) -> Alert:
    """The user is in the label `sender`, since an alert with `user` goes to that user alone.

    On a long queue, a loop around squeue sends few requests, and each takes long. But a slow
    controller makes everybody's requests long, so that user must also have most of the time.
    """
    people = f'user!="", user!~"{limits.flood_exempt_users}"'
    requests = f"60 * rate(slurm_controller_user_requests_total{{{people}}}[5m])"
    seconds = "rate(slurm_controller_user_request_seconds_total[5m])"
    flooding = f"""
        {requests} > {limits.flood_requests}
        or {requests} and (
          {seconds} > {limits.flood_time_share}
          > {promql.SAME_TARGET} group_left () sum by (cluster, instance) ({seconds}) / 2
        )
    """
    return Alert(
        "SlurmUserFloodsController",
        "warning",
        "One user floods slurmctld with requests.",
        f"User {{{{ $labels.sender }}}} keeps slurmctld{IN_CLUSTER} busy with {WHOLE} requests "
        "a minute.",
        once(f'label_replace({nested(flooding)}, "sender", "$1", "user", "(.+)")', "sender"),
        "scheduler",
        limits.controller_for,
        view=View("scheduler", page=jobs_page("user", "sender")),  # the status shows no rates
    )
