"""What counters gained in a dashboard's time range, counted once for each cluster.

Targets that follow one another, such as pods, add up. Targets that run side by side are replicas.
"""

from exporter.rules.promql import SAME_TARGET, duration, just_under, nested, select
from exporter.rules.reports import COUNTERS_OF_0_2, INTERVAL, LONGEST_GAP, RECORDED, gained

# Hidden variables, each of which matches every target or none. A costly part of a query selects its
# series by one, and so reads nothing unless it is needed. `SWITCHES` says when that is.
_HANDOVER, _IS_YOUNG, _HAS_OLD_GAP = "handover", "young", "old_gap"
_OLD_RANGE = "old_range"  # this one is the time range, or an hour if none of it is only from 0.2.0
_YOUNG = 7200  # seconds; until then a cluster has too few recorded samples, and its own are read
_HALF_HOUR = duration(INTERVAL)
_LATEST = f"[{just_under(INTERVAL)}]"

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
    matchers = ", ".join(filter(None, (own, f'instance=~"${_HANDOVER}"')))
    # This is the costly part, so the variable leaves it without series unless it is needed.
    twice = f"increase(({name}{{{matchers}}} and {SAME_TARGET} {_FOLLOWERS})[$__range:2m])"
    gains = f"""
        increase({counter}[$__range])
        or label_replace(-{twice}, "part", "counted twice", "", "")
    """
    return _of_leaders(gains, "$__range")


def _only_if(switch: str, expression: str) -> str:
    return select(expression, lambda *_: [f'instance=~"${switch}"'])


def thinned(counter: str) -> str:
    """The series in which the rules of 0.2.0 kept the counter's highest value of each half hour."""
    return counter.replace("slurm_", "slurm_report:", 1)


def _running(offset: int = 0, window: str = _LATEST) -> str:
    """The targets that the rules of 0.2.0 recorded in a half hour."""
    capacity = thinned("slurm_capacity_cpu_seconds_total")
    return f"last_over_time({capacity}{window}{f' offset {offset}s' if offset else ''})"


_RESUMED = f"{_running()} unless {_running(INTERVAL)}"


def _thinned_gain(counter: str) -> str:
    """What `thinned` gained in the time range. A series that appears has grown from 0."""
    series = thinned(counter)
    # The oldest target leads, and has counted the most capacity. Where it ends, a replica has the
    # whole half hour, but a successor has only the rest of it.
    leader, next_leader = (f"topk by (cluster) (1, {_running(ago)})" for ago in (0, -INTERVAL))
    followers = f"""
        {_running()}
        unless {next_leader}
        unless ({leader} unless on (cluster) ({next_leader} and {_running(INTERVAL)}))
    """
    # The first sample that Prometheus still has holds all that came before it.
    first = f"""
        last_over_time(up{_LATEST})
        unless on (cluster) last_over_time(up[{LONGEST_GAP}] offset {_HALF_HOUR})
    """
    after_gap = f"(idelta({series}[{LONGEST_GAP}]) and {SAME_TARGET} ({_RESUMED})) >= 0"
    each_half_hour = f"""
        (
          {INTERVAL} * irate({series}[{just_under(2 * INTERVAL)}])
          or (
            {_only_if(_HAS_OLD_GAP, after_gap)}
            or max_over_time({series}{_LATEST})
          )
        )
        unless {SAME_TARGET} (
          {followers}
          or {first}
          or {_running()} and on (cluster) last_over_time({RECORDED}{_LATEST})
        )
    """
    return f"sum_over_time({nested(each_half_hour)}[${_OLD_RANGE}:{_HALF_HOUR}])"


_BEFORE_YOUNG = f"[$__range] offset {_YOUNG}s"
_YOUNG_CLUSTERS = f"""
    group by (cluster) (last_over_time(up[{_YOUNG}s]))
    and on () vector($__range_s) >= {_YOUNG}
    unless on (cluster) (
      last_over_time(up{_BEFORE_YOUNG}) or last_over_time({RECORDED}{_BEFORE_YOUNG})
    )
"""


def reported(counter: str) -> str:
    """Like `in_range`, but from the recording rules, which makes a month cheap to read."""
    young = f"""
        {_of_leaders(f"increase({counter}[{_YOUNG}s])", f"{_YOUNG}s")}
        and on (cluster) {nested(_YOUNG_CLUSTERS)}
    """
    old = f"or {_thinned_gain(counter)}" if counter in COUNTERS_OF_0_2 else ""
    return f"""sum without (instance) (
        {_only_if(_IS_YOUNG, young)}
        or on (cluster) (
          sum_over_time({gained(counter)}[$__range])
          {old}
        )
    )"""


def reported_rate(counter: str) -> str:
    """The gain a second around each point of a graph, whose step must be an hour or more."""
    window = "[$__rate_interval]"
    old = f"or on (cluster) rate({thinned(counter)}{window})" if counter in COUNTERS_OF_0_2 else ""
    return f"""(
        sum_over_time({gained(counter)}{window}) / {INTERVAL}
        / on (cluster) group_left () sum by (cluster) (count_over_time({RECORDED}{window}))
        {old}
    )"""


def reported_size(counter: str) -> str:
    """Orders the counter's series by their gain in the time range, at each point of a graph."""
    whole = "[$__range] @ end()"
    return f"""sum without (instance) (
        sum_over_time({gained(counter)}{whole})
        or increase({thinned(counter)}{whole})
    )"""


def _switch(condition: str, on: str = ".*", off: str = "none") -> str:
    return f"""
        label_replace(
          group{nested(condition)},
          "targets", "{on}", "", ""
        )
        or on () label_replace(vector(1), "targets", "{off}", "", "")
    """


def _in_any_half_hour(condition: str) -> str:
    return f"last_over_time({nested(condition)}[$__range:{_HALF_HOUR}])"


_THINNED_HOURS = thinned("slurm_allocated_cpu_seconds_total")
_ONLY_THINNED = f"""
    (
      {_running()}
      or group by (cluster) (last_over_time({_THINNED_HOURS}{_LATEST}))
    )
    unless on (cluster) last_over_time({RECORDED}{_LATEST})
"""
_GAPS = f"{_RESUMED} and {_running(INTERVAL, f'[{LONGEST_GAP}]')}"
SWITCHES = {
    # One target has taken over from a replica. Two pods of a rollout overlap too briefly for that.
    _HANDOVER: _switch(f"{_ever(_leader())} and count_over_time({_FOLLOWERS}[$__range:1m]) > 2"),
    _IS_YOUNG: _switch(_YOUNG_CLUSTERS),
    _OLD_RANGE: _switch(_in_any_half_hour(_ONLY_THINNED), "$__range", "1h"),
    _HAS_OLD_GAP: _switch(_in_any_half_hour(_GAPS)),
}
