"""What counters gained in a dashboard's time range, counted once for each cluster.

Targets that follow one another, such as pods, add up. Targets that run side by side are replicas.
"""

from exporter.rules.promql import SAME_TARGET, duration, just_under, nested
from exporter.rules.reports import INTERVAL, LONGEST_GAP, RECORDED, gained

# The variable that matches every target if one has taken over from a replica, and else none.
HANDOVER = "handover"
_YOUNG = 7200  # seconds; until then a cluster has too few recorded samples, and its own are read
_HALF_HOUR = duration(INTERVAL)

# A probe of one job or manager has neither series.
_TARGETS = 'group by (cluster, instance) (hpc_exporter_omitted{collector=~"queue|scheduler"})'


def _ranked(span: str = "$__range") -> str:
    """The targets of each moment. The one that stays the latest ranks highest, and leads.

    So a target never leads again once it follows, and `increase()` covers that time in one piece.
    """
    whole = f"[{span}:1m] @ end()"
    return f"""(
        (
          max_over_time((time() * {_TARGETS}){whole})
          + count_over_time({_TARGETS}{whole}) / 1e6
        )
        and {_TARGETS}
    )"""


def _leader(span: str = "$__range") -> str:
    """topk breaks a tie differently each time, so a query must have this only once."""
    return f"topk by (cluster) (1, {_ranked(span)})"


_FOLLOWERS = nested(f"{_ranked()} < on (cluster) group_left () max by (cluster) {_ranked()}")


def _ever(targets: str, span: str = "$__range") -> str:
    return f"last_over_time({nested(targets)}[{span}:1m])"


def _of_leaders(gains: str, span: str) -> str:
    """The sum over the targets, without those that never led."""
    return f"""sum without (instance, part) (
        {nested(gains)}
        unless {SAME_TARGET} ({_ever(_TARGETS, span)} unless {_ever(_leader(span), span)})
    )"""


def in_range(counter: str) -> str:
    """From the exporter's own series. The result has no `instance`."""
    name, _, own = counter.removesuffix("}").partition("{")
    matchers = ", ".join(filter(None, (own, f'instance=~"${HANDOVER}"')))
    # This is the costly part, so the variable leaves it without series unless it is needed.
    twice = f"increase(({name}{{{matchers}}} and {SAME_TARGET} {_FOLLOWERS})[$__range:2m])"
    gains = f"""
        increase({counter}[$__range])
        or label_replace(-{twice}, "part", "counted twice", "", "")
    """
    return _of_leaders(gains, "$__range")


# Two pods of a rollout overlap too briefly for a correction.
HANDOVER_TARGETS = f"""
    label_replace(
      group({_ever(_leader())} and count_over_time({_FOLLOWERS}[$__range:1m]) > 2),
      "targets", ".*", "", ""
    )
    or on () label_replace(vector(1), "targets", "none", "", "")
"""


def thinned(counter: str) -> str:
    """The series in which the rules of 0.2.0 kept the counter's highest value of each half hour."""
    return counter.replace("slurm_", "slurm_report:", 1)


def _thinned_gains(counter: str) -> str:
    """What `thinned` gained in each half hour. A series that appears has grown from 0."""
    series, latest = thinned(counter), f"[{just_under(INTERVAL)}]"
    capacity = thinned("slurm_capacity_cpu_seconds_total")

    def running(offset: int = 0) -> str:
        return f"last_over_time({capacity}{latest}{f' offset {offset}s' if offset else ''})"

    resumed = f"{running()} unless {running(INTERVAL)}"
    # The oldest target leads, and has counted the most capacity. Where it ends, a replica has the
    # whole half hour, but a successor has only the rest of it.
    leader, next_leader = (f"topk by (cluster) (1, {running(ago)})" for ago in (0, -INTERVAL))
    followers = f"""
        {running()}
        unless {next_leader}
        unless ({leader} unless on (cluster) ({next_leader} and {running(INTERVAL)}))
    """
    # The first sample that Prometheus still has holds all that came before it.
    first = f"""
        last_over_time(up{latest})
        unless on (cluster) last_over_time(up[{LONGEST_GAP}] offset {_HALF_HOUR})
    """
    return f"""
        (
          {INTERVAL} * irate({series}[{just_under(2 * INTERVAL)}])
          or (
            (idelta({series}[{LONGEST_GAP}]) and {SAME_TARGET} ({resumed})) >= 0
            or max_over_time({series}{latest})
          )
        )
        unless {SAME_TARGET} (
          {followers}
          or {first}
          or {running()} and on (cluster) last_over_time({RECORDED}{latest})
        )
    """


def reported(counter: str) -> str:
    """Like `in_range`, but from the recording rules, which makes a month cheap to read."""
    before = f"[$__range] offset {_YOUNG}s"
    young = f"""
        group by (cluster) (last_over_time(up[{_YOUNG}s]))
        and on () vector($__range_s) >= {_YOUNG}
        unless on (cluster) (last_over_time(up{before}) or last_over_time({RECORDED}{before}))
    """
    return f"""sum without (instance) (
        {_of_leaders(f"increase({counter}[{_YOUNG}s])", f"{_YOUNG}s")}
        and on (cluster) {nested(young)}
        or on (cluster) (
          sum_over_time({gained(counter)}[$__range])
          or sum_over_time({nested(_thinned_gains(counter))}[$__range:{_HALF_HOUR}])
        )
    )"""


def reported_rate(counter: str) -> str:
    """The gain a second around each point of a graph, whose step must be an hour or more."""
    window = "[$__rate_interval]"
    return f"""(
        sum_over_time({gained(counter)}{window}) / {INTERVAL}
        / on (cluster) group_left () sum by (cluster) (count_over_time({RECORDED}{window}))
        or on (cluster) rate({thinned(counter)}{window})
    )"""


def reported_size(counter: str) -> str:
    """Orders the counter's series by their gain in the time range, at each point of a graph."""
    whole = "[$__range] @ end()"
    return f"""sum without (instance) (
        sum_over_time({gained(counter)}{whole})
        or increase({thinned(counter)}{whole})
    )"""
