"""A waiting job against the nodes, the reservations and the licenses that it could use."""

import contextlib
import functools
import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from exporter.core import words
from exporter.slurm.causes.limits import amount, requested, shorter_time
from exporter.slurm.cluster import Node, Reservation
from exporter.slurm.model import RUNNING_STATES, Gpus, Gres, Job, JobId, Resources
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.story import Obstacle, Surroundings

Amounts = Mapping[str, int]  # by the name of each TRES
Names = frozenset[str]

_DAY = 86400
_UNLIMITED = 365 * _DAY  # what Slurm makes of a reservation with Duration=UNLIMITED
_PERIODS = {"hourly": 3600, "daily": _DAY, "weekly": 7 * _DAY}
_TIME_TO_ACT = 300  # a --time that we suggest still fits after so many seconds
_FEATURE_TOKEN = re.compile(r"\*[0-9]+|[&|,()\[\]]|[^&|,()\[\]*]+")
_COUNTED_FEATURE = re.compile(r"(\([^()]*\)|[^&|,()\[\]*]+)\*([0-9]{1,7})")


class _Request(NamedTuple):
    """What a job asks of its nodes."""

    nodes: int
    most_nodes: int  # Slurm does not list whether it may take more nodes, for its tasks or GPUs
    total: Amounts
    required: Names

    @property
    def share(self) -> Amounts:
        return {name: count // self.nodes for name, count in self.total.items()}

    def __str__(self) -> str:
        where = "one node" if self.nodes == 1 else f"each of {self.nodes:,} nodes"
        return f"{_listed(self.share)} on {where}" if self.total else amount("node", self.nodes)


class Outlook(NamedTuple):
    """What the nodes, reservations and licenses mean for a job's verdict."""

    obstacles: tuple[Obstacle, ...]  # those that last until a person acts, and what is unseen
    meets_maintenance: bool  # without it, enough nodes would be open for its whole time limit
    lacks_licenses: bool  # at present
    may_lie_apart: bool  # the nodes that are left may be in different parts of the network


class Room:
    """The nodes of a cluster. Nodes that are alike are compared with a request only once."""

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._nodes = {node.name: node for node in around.nodes}
        self._partitions = {each.name: each for each in around.partitions}
        self._reservations = sorted(around.reservations or (), key=lambda r: r.start_time or 0)
        self._fitting_nodes: dict[Hashable, Names] = {}
        self._outlooks: dict[Hashable, Outlook] = {}

    def outlook(self, job: Job, partition: str) -> Outlook:
        """Jobs share it whoever owns them, if their time limits meet the same reservations."""
        key = (
            *(partition, job.partition, job.reason, job.resources, job.needs),
            tuple(each.name for each in self._overlapping(job)),
            tuple(each.name for each in self._never_open(job)),
        )
        if key not in self._outlooks:
            self._outlooks[key] = Outlook(
                tuple(self._obstacles(job, partition)),
                any("maint" in each.flags for each in self._in_the_way(job, partition)),
                any(self._busy_licenses(job)),
                self._may_lie_apart(job, partition),
            )
        return self._outlooks[key]

    def _obstacles(self, job: Job, partition: str) -> Iterator[Obstacle]:
        yield from self._too_few_licenses(job)
        own = self._own_reservations(job)
        if self._around.reservations is None or (job.needs.reservation and not own):
            yield Obstacle("unseen", "the reservations")
        elif own and all(self._has_ended(each) for each in own):
            yield Obstacle("reservation_gone", f"Its reservation {own[0].name} has ended.")
            return
        elif not own and (config := self._around.config) and config.hides("reservations"):
            yield Obstacle("unseen", "the reservations of other users")
        if partition not in self._shapes:
            yield Obstacle("unseen", "the nodes of its partition")
            return
        request, allowed = _request(job), self._allowed(job, partition)
        fitting = allowed & self._fitting(partition, *request.share.items())
        usable = allowed - self._lost
        closed = {each.name: self._reserved(each) for each in self._never_open(job)}
        usable = usable.difference(*closed.values())
        if _is_enough(request, fitting & usable):
            if "*" in job.needs.features and usable != allowed:
                yield Obstacle("unseen", "which nodes satisfy the counts in its --constraint")
        elif self._may_miss_nodes(job, partition, request, fitting):
            yield Obstacle("unseen", "all nodes of its partition")
        elif self._fits_spread(request, usable):
            if _is_enough(request, fitting):
                yield Obstacle("unseen", "whether it may spread over more and smaller nodes")
        elif _is_enough(request, fitting):
            yield self._out_of_reach(job, request, fitting, usable)
        elif self._fits_spread(request, allowed):
            some_of_each = self._fitting(partition, *((name, 1) for name in request.total))
            yield self._out_of_reach(job, request, allowed & some_of_each, usable)
        else:
            yield self._too_large(job, partition, request, allowed)

    def together(self, parts: list[tuple[Job, str]]) -> Iterator[Obstacle]:
        """Backfill starts a heterogeneous job only if no two components need the same node."""
        wanted = [(_request(job), self._usable(job, partition)) for job, partition in parts]
        if not all(_is_enough(*each) for each in wanted):
            return  # the component's own verdict says what could not be seen
        needed = sum(request.nodes for request, _ in wanted)
        usable = frozenset().union(*(names for _, names in wanted))
        sees_all = all(
            (known := self._partitions.get(job.partition))
            and known.nodes == len(self._fitting(known.name))
            for job, _ in parts
        )
        if len(usable) < needed and sees_all:
            lost = sorted(self._lost & frozenset().union(*(self._allowed(*each) for each in parts)))
            yield Obstacle(
                "node_unavailable" if lost else "no_suitable_nodes",
                f"Its components need {needed:,} different nodes, and {len(usable):,} can be used."
                + (f" Out of service: {words.some(lost)}." if lost else ""),
                f"{_or_ask('Submit it again with fewer nodes or components')} for more nodes.",
            )
        # In whichever order Slurm places them, the others must leave enough for each.
        elif any(
            len(names) < sum(other.nodes for other, theirs in wanted if names & theirs)
            for request, names in wanted
            if len(request.required) < request.nodes
        ):
            yield Obstacle("unseen", "whether each of its components finds nodes of its own")

    def _may_lie_apart(self, job: Job, partition: str) -> bool:
        """A topology can keep a job within one part of the network, which has lost nodes since."""
        if job.reason == "Resources" or (job.resources.nodes or 1) == 1:
            return False
        config, names = self._around.config, self._allowed(job, partition)
        if names.isdisjoint(self._lost):
            return False
        is_reserved = any(names & self._reserved(each) for each in self._overlapping(job))
        is_unexplained = job.reason in ("ReqNodeNotAvail", "Topology") and not is_reserved
        return is_unexplained or bool(config and config.has_topology)

    def shortages(self, job: Job, partition: str) -> Iterator[Obstacle]:
        """What is short now, and what holds it."""
        yield from self._busy_licenses(job)
        now = self._around.time
        for own in self._own_reservations(job)[:1]:
            if (own.start_time or 0) > now:
                yield Obstacle("reservation", _period(own))
                return
        request, usable = _request(job), self._usable(job, partition)
        if not _is_enough(request, usable):
            return
        if is_exclusive := bool(job.details and job.details.is_exclusive):
            whole = min(self._size(name).get("cpu", 0) for name in usable) * request.nodes
            request = request._replace(total={**request.total, "cpu": whole})
        if closing := self._in_the_way(job, partition):
            first = closing[0]
            left = (first.start_time or 0) - now - _TIME_TO_ACT
            advice = f"{shorter_time(left)}, so that it ends before then." if left >= 60 else ""
            code = "maintenance" if "maint" in first.flags else "nodes_reserved"
            yield Obstacle(code, _period(first), advice)
        else:
            usable = usable.difference(*map(self._reserved, self._overlapping(job)))
        if len(request.required) == request.nodes:
            usable = request.required
        counted = [
            (feature, int(count), usable & self._fitting(partition, features=feature))
            for feature, count in _COUNTED_FEATURE.findall(job.needs.features)
        ]
        if sum(count for _, count, _ in counted) >= request.nodes:
            usable = frozenset().union(*(names for *_, names in counted)) or usable
        free = {name: self._free(name) for name in sorted(usable)}
        ready = frozenset(name for name in free if _covers(free[name], request.share))
        for feature, count, names in counted:
            if len(ready & names) < count <= len(names):
                total = {name: each * count for name, each in request.share.items()}
                theirs = {name: free[name] for name in sorted(names)}
                busy = self._busy(_Request(count, count, total, frozenset()), theirs, ready & names)
                evidence = f"Nodes with the feature {feature} are short. {busy.evidence}"
                yield busy._replace(evidence=evidence, next_step="")
                return
        if not _is_enough(request, ready):
            busy = self._busy(request, free, ready)
            if is_exclusive and not ready:  # it would take whole nodes however little it asked for
                asked = _request(job)
                fitting = frozenset(name for name in free if _covers(free[name], asked.share))
                advice = "A job without --exclusive fits now." if _is_enough(asked, fitting) else ""
                busy = busy._replace(next_step=advice)
            yield busy
        elif not closing:
            yield self._kept_for_another(job, partition, request, ready)

    def _kept_for_another(
        self, job: Job, partition: str, request: _Request, ready: Names
    ) -> Obstacle:
        """Backfill starts a job out of turn if it ends before the job ahead of it is planned."""
        evidence = f"It needs {request}. There is room on {words.some(sorted(ready))}."
        start, ahead = self._first_planned.get(partition, (0, None))
        if ahead is None or ahead.id == job.id:
            return Obstacle("priority", evidence)
        evidence += (
            f" Slurm keeps room for job {JobId.of(ahead)}, planned for {words.moment(start)}."
        )
        left = start - self._around.time - _TIME_TO_ACT
        helps = 60 <= left < (job.time_limit or math.inf)
        advice = f"{shorter_time(left)}, so that it ends before then." if helps else ""
        return Obstacle("priority", evidence, advice, ahead)

    def _may_miss_nodes(self, job: Job, partition: str, request: _Request, fitting: Names) -> bool:
        """Slurm can hide cloud nodes that are powered down, and a saved file can have any few."""
        if not request.required.isdisjoint(self._lost):
            return False
        if known := self._partitions.get(partition):
            return (known.nodes or 0) > len(self._fitting(partition))
        slurm_agrees = job.reason in ("Resources", "ReqNodeNotAvail")
        is_shown = slurm_agrees and _is_enough(request, fitting) and fitting - self._lost
        return not (self._around.config or is_shown)

    def _too_large(self, job: Job, partition: str, request: _Request, allowed: Names) -> Obstacle:
        """sbatch refuses most such jobs. One that it took may ask for less than it seems to."""
        sizes = [self._size(name) for name in allowed]
        with_gpus = self._fitting(partition, ("gres/gpu", min(request.total.get("gres/gpu", 0), 1)))
        is_plain = not _is_enough(request, allowed & with_gpus) or any(
            sum(size.get(name, 0) for size in sizes) < request.total.get(name, 0)
            for name in ("cpu", "gres/gpu")
        )
        if not (is_plain or "," in job.partition or job.reason == "BadConstraints"):
            return Obstacle("unseen", "how Slurm would lay it out on the nodes")
        most = {
            name: max((size.get(name, 0) for size in sizes), default=0) for name in request.total
        }
        largest = f", with at most {_listed(most)} each" if sizes and most else ""
        if lacking := sorted(request.required - (allowed & with_gpus)):
            return Obstacle(
                "no_suitable_nodes",
                f"It needs {request}, and asks by name for "
                f"{words.some(lacking)}, where it cannot run.",
                "Submit it again without --nodelist.",
            )
        if request.total.get("gres/gpu"):
            largest += f", and {len(allowed & with_gpus):,} of them with GPUs"
        return Obstacle(
            "no_suitable_nodes",
            f"It needs {request}. It may use {amount('node', len(allowed))} of the partition "
            f"{partition}{largest}.",
        )

    def _out_of_reach(self, job: Job, request: _Request, fitting: Names, usable: Names) -> Obstacle:
        missing = (request.required - usable) or (fitting - usable)
        left = len(fitting & usable)
        if request.required - usable:
            lead, own = "It asks for nodes by name.", "Submit it again without --nodelist"
        else:
            lead = f"It needs {request}. Of the nodes that could run it, {left:,} can be used."
            own = f"Submit it again with --nodes={left}" if 0 < left < request.nodes else ""
        is_reserved = _is_enough(request, fitting - self._lost)
        for each in self._never_open(job) if is_reserved else ():
            if not missing.isdisjoint(self._reserved(each)):
                if (gap := self._gap(each) - _TIME_TO_ACT) >= 60:
                    own = shorter_time(gap)
                repeats = "It comes again too soon for this job" if gap > 0 else "It does not end"
                return Obstacle(
                    "always_reserved",
                    f"{lead} The reservation {each.name} has {words.some(sorted(missing))}. "
                    f"{repeats}.",
                    f"{_or_ask(own)} to change the reservation {each.name}.",
                )
        lost = [self._nodes[name] for name in sorted(missing & self._lost)]
        states = [
            f"{node.name} is {node.status.code}" + (f" ({node.reason})" if node.reason else "")
            for node in lost
        ]
        needed = len(lost) if request.required - usable else max(request.nodes - left, 1)
        names = shlex.quote(",".join(node.name for node in lost[:needed]))
        command = f", and then to run `scontrol update NodeName={names} State=RESUME`"
        return Obstacle(
            "node_unavailable",
            f"{lead} The node {words.some(states)}.",
            f"{_or_ask(own)} to repair what is out of service{command if needed <= 8 else ''}.",
        )

    def _busy(self, request: _Request, free: Mapping[str, Amounts], ready: Names) -> Obstacle:
        share, busy = request.share, [name for name in free if name not in ready]

        def nearness(name: str) -> float:
            return min(free[name].get(each, 0) / count for each, count in share.items() if count)

        def short(name: str) -> Amounts:
            return {
                each: free[name].get(each, 0)
                for each in share
                if free[name].get(each, 0) < share[each]
            }

        busy.sort(key=nearness, reverse=True)
        sentences = [f"It needs {request}."]
        if ready:
            sentences.append(f"There is room on {words.some(sorted(ready))}.")
        sentences.append(f"Free now: {words.some([f'{_listed(short(n))} on {n}' for n in busy])}.")
        openings = {name: self._opening(name, free[name], share) for name in busy}
        order = sorted(busy, key=lambda name: (name not in request.required, openings[name][0]))
        taken = order[: max(request.nodes - len(ready), len(request.required - ready))]
        last = max(taken, key=lambda name: openings[name][0])
        end, holder = openings[last]
        if holder:
            when = "it has no time limit" if end == math.inf else f"by {words.moment(end)}"
            sentences.append(f"There is room when job {JobId.of(holder)} on {last} ends ({when}).")
        advice = ""
        if ready and not request.required:
            advice = f"A job with --nodes={len(ready)} fits now."
        elif request.nodes == 1 and nearness(busy[0]):
            advice = f"A job with at most {_listed(short(busy[0]))} fits on {busy[0]} now."
        return Obstacle("resources", " ".join(sentences), advice, holder)

    def _opening(self, name: str, free: Amounts, share: Amounts) -> tuple[float, Job | None]:
        """When the node has room if its jobs run to their limits, and whose end makes it."""
        room = Counter(free)
        for job in self._running.get(name, ()):
            nodes = job.resources.nodes or 1
            room.update({each: -(-count // nodes) for each, count in requested(job).items()})
            if _covers(room, share):
                return _latest_end(job), job
        return math.inf, None

    def _too_few_licenses(self, job: Job) -> Iterator[Obstacle]:
        totals: Counter[str] = Counter()
        for each in self._around.licenses:
            totals[each.name] += each.total or 0
        choices = job.needs.licenses
        if any(name not in totals for choice in choices for name, _ in choice):
            yield Obstacle("unseen", "the licenses")
        elif choices and not any(_covers(totals, dict(choice)) for choice in choices):
            name, count = next(each for each in choices[0] if each[1] > totals[each[0]])
            yield Obstacle(
                "request_over_limit",
                f"It needs {count:,} of the license {name}, and the cluster has {totals[name]:,}.",
                "Submit it again with fewer licenses, or ask an administrator for more.",
            )
        elif choices and (lasting := [r for r in self._never_open(job) if r.licenses]):
            left = totals - _licenses_of(lasting)
            if not any(_covers(left, dict(choice)) for choice in choices):
                name, count = next(each for each in choices[0] if each[1] > left[each[0]])
                holder = next(each.name for each in lasting if name in dict(each.licenses))
                own = f"Submit it again with at most {left[name]:,} of them" if left[name] else ""
                yield Obstacle(
                    "always_reserved",
                    f"It needs {count:,} of the license {name}. The cluster has {totals[name]:,}, "
                    f"and reservations always keep {totals[name] - left[name]:,} of them.",
                    f"{_or_ask(own)} to change the reservation {holder}.",
                )

    def _busy_licenses(self, job: Job) -> Iterator[Obstacle]:
        if not (choices := job.needs.licenses):
            return
        reserved = _licenses_of(self._overlapping(job))  # Slurm's own count of free ones has them
        free = {
            each.name: max((each.free or 0) - reserved[each.name], 0)
            for each in self._around.licenses
            if not each.node_list
        }
        if not any(_covers(free, dict(choice)) for choice in choices):
            for name, count in choices[0]:
                if count > free.get(name, count):
                    kept = f" Reservations keep {reserved[name]:,}." if reserved[name] else ""
                    yield Obstacle(
                        "licenses",
                        f"It needs {count:,} of the license {name}, which has {free[name]:,} free."
                        + kept,
                        f"A job with at most {free[name]:,} of them fits now."
                        if free[name]
                        else "",
                    )

    def _allowed(self, job: Job, partition: str) -> Names:
        """By its partition, features, exclusions and reservation, in whatever state they are."""
        names = self._fitting(partition, features=job.needs.features)
        own = self._own_reservations(job)
        if own and not any(flag in each.flags for each in own for flag in ("flex", "any_nodes")):
            names &= frozenset().union(*(_hosts(each.node_list) for each in own))
        return names - _hosts(job.needs.excluded_nodes)

    def _usable(self, job: Job, partition: str) -> Names:
        fitting = self._fitting(partition, *_request(job).share.items())
        closed = map(self._reserved, self._never_open(job))
        return (self._allowed(job, partition) & fitting).difference(self._lost, *closed)

    def _fitting(self, partition: str, *share: tuple[str, int], features: str = "") -> Names:
        if (key := (partition, share, features)) not in self._fitting_nodes:
            self._fitting_nodes[key] = self._find_fitting(partition, dict(share), features)
        return self._fitting_nodes[key]

    def _find_fitting(self, partition: str, wanted: dict[str, int], features: str) -> Names:
        known = self._partitions.get(partition)
        if known and wanted.get("cpu", 0) > (known.max_cpus_per_node or math.inf):
            return frozenset()
        return frozenset(
            node.name
            for alike in self._shapes.get(partition, ())
            if _covers(self._size(alike[0].name), wanted) and has_features(alike[0], features)
            for node in alike
        )

    def _fits_spread(self, request: _Request, names: Names) -> bool:
        if request.most_nodes == request.nodes:
            return False
        some_of_each = dict.fromkeys(request.total, 1)
        names = frozenset(name for name in names if _covers(self._size(name), some_of_each))
        if not _is_enough(request, names):
            return False
        sizes = [self._size(name) for name in names]
        return all(
            sum(sorted((size.get(each, 0) for size in sizes), reverse=True)[: request.most_nodes])
            >= count
            for each, count in request.total.items()
        )

    def _own_reservations(self, job: Job) -> list[Reservation]:
        names = job.needs.reservation.split(",")
        return [each for each in self._reservations if each.name in names]

    def _has_ended(self, reservation: Reservation) -> bool:
        is_single = {*_PERIODS, "weekday", "weekend", "flex"}.isdisjoint(reservation.flags)
        return is_single and (reservation.end_time or math.inf) <= self._around.time

    def _overlapping(self, job: Job) -> Iterator[Reservation]:
        """Those of others that fall into its time limit, if it started now."""
        now, time = self._around.time, job.needs.shortest_time or job.time_limit or math.inf
        for each in self._reservations:
            # A job inside a reservation has its nodes, and a magnetic one may draw the job in.
            is_closed = "maint" in each.flags or not (
                job.needs.reservation or "magnetic" in each.flags
            )
            is_own = each.name in job.needs.reservation.split(",")
            overlaps = (each.start_time or 0) < now + time and now < (each.end_time or math.inf)
            if is_closed and overlaps and not is_own:
                yield each

    def _never_open(self, job: Job) -> list[Reservation]:
        time = job.needs.shortest_time or job.time_limit or _UNLIMITED
        others = () if job.needs.reservation else self._overlapping(job)
        return [each for each in others if self._gap(each) < time]

    def _gap(self, reservation: Reservation) -> float:
        """The longest time for which its nodes will ever be open again."""
        start, end = reservation.start_time or 0, reservation.end_time or math.inf
        if "time_float" in reservation.flags or end - start >= _UNLIMITED:
            return start - self._around.time
        periods = (_PERIODS[flag] for flag in reservation.flags if flag in _PERIODS)
        return next(periods, math.inf) - (end - start)

    def _in_the_way(self, job: Job, partition: str) -> list[Reservation]:
        """From the first reservation on that leaves it too few nodes."""
        if not (overlapping := list(self._overlapping(job))):
            return []
        request, usable = _request(job), self._usable(job, partition)
        closing = [each for each in overlapping if not usable.isdisjoint(self._reserved(each))]
        for place, each in enumerate(closing if _is_enough(request, usable) else ()):
            usable -= self._reserved(each)
            if not _is_enough(request, usable):
                return [each, *closing[:place]]
        return []

    def _reserved(self, reservation: Reservation) -> Names:
        return self._whole_nodes[reservation.name]

    @functools.cached_property
    def _whole_nodes(self) -> dict[str, Names]:
        """A reservation of some cores leaves its nodes open."""
        found = {}
        for each in self._reservations:
            names = _hosts(each.node_list)
            cpus = sum(self._nodes[name].cpus or 0 for name in names if name in self._nodes)
            found[each.name] = names if (each.cpus or cpus) >= cpus else frozenset()
        return found

    def _size(self, name: str) -> Amounts:
        node = self._nodes[name]
        return _amounts(node.cpus, node.memory_bytes, node.gpus, node.gres)

    def _free(self, name: str) -> Amounts:
        node = self._nodes[name]
        memory, gpus = node.allocated_memory_bytes, node.allocated_gpus or ()
        held = _amounts(node.allocated_cpus, memory, gpus, node.allocated_gres)
        return {each: max(n - held.get(each, 0), 0) for each, n in self._size(name).items()}

    @functools.cached_property
    def _shapes(self) -> dict[str, list[list[Node]]]:
        """By partition, its nodes in groups that a job cannot tell apart."""
        alike = defaultdict(list)
        for node in self._nodes.values():
            size = (node.cpus, node.memory_bytes, node.gpus, node.gres)
            alike[node.partitions, node.features, size].append(node)
        found = defaultdict(list)
        for (partitions, *_), nodes in alike.items():
            for partition in partitions:
                found[partition].append(nodes)
        return dict(found)

    @functools.cached_property
    def _lost(self) -> Names:
        nodes = self._nodes.values()
        return frozenset(n.name for n in nodes if n.status.is_lost or n.state == "future")

    @functools.cached_property
    def _first_planned(self) -> dict[str, tuple[float, Job | None]]:
        """By partition, the start of the first job that waits only for nodes, and that job."""
        found: dict[str, tuple[float, Job | None]] = {}
        for job in self._around.queue.jobs if self._around.queue else ():
            is_first = job.reason == "Resources" and not job.het_job_id  # planned for one part only
            if is_first and job.wait and (start := job.wait.expected_start):
                for partition in job.partition.split(","):
                    if start < found.get(partition, (math.inf,))[0]:
                        found[partition] = start, job
        return found

    @functools.cached_property
    def _running(self) -> dict[str, list[Job]]:
        """By node, in the order of their latest ends."""
        placed = self._around.queue.placed if self._around.queue else ()
        found = defaultdict(list)
        for job in sorted((j for j in placed if j.state in RUNNING_STATES), key=_latest_end):
            for name in _hosts(job.node_list):
                found[name].append(job)
        return found


def has_features(node: Node, constraint: str) -> bool:
    """Slurm reads `a|b&c` from left to right. Where counts are given, any node may be needed."""
    if "*" in constraint:
        return True
    outer: list[tuple[bool, str]] = []
    result, operator = True, "&"
    for token in _FEATURE_TOKEN.findall(constraint):
        if token in "([":
            outer.append((result, operator))
            result, operator = True, "&"
        elif token in "&|,":
            operator = token
        else:
            value = token in node.features
            if token in ")]" and outer:
                value, (result, operator) = result, outer.pop()
            result = (result or value) if operator == "|" else (result and value)
    return result


def _request(job: Job) -> _Request:
    total = {
        name: count
        for name, count in requested(job).items()
        if name in ("cpu", "mem") or name.startswith("gres/")
    }
    required = _hosts(job.needs.required_nodes)
    nodes = job.resources.nodes or 1
    if len(required) > nodes:  # from Slurm 23.11, --nodelist may name more nodes to choose from
        required = frozenset()
    return _Request(nodes, max(nodes, job.needs.most_nodes), total, required)


@functools.lru_cache(maxsize=1 << 12)
def _amounts(cpus: int | None, memory: int | None, gpus: Gpus, gres: Gres) -> Amounts:
    return requested(Job(0, "", resources=Resources(cpus, memory, gpus=gpus, gres=gres)))


def _licenses_of(reservations: Iterable[Reservation]) -> Counter[str]:
    return sum((Counter(dict(each.licenses)) for each in reservations), Counter())


def _is_enough(request: _Request, names: Names) -> bool:
    return len(names) >= request.nodes and request.required <= names


def _covers(have: Amounts, wanted: Amounts) -> bool:
    return all(have.get(name, 0) >= count for name, count in wanted.items())


def _listed(amounts: Amounts) -> str:
    """A GRES whose type is named is told once."""
    typed = {name.partition(":")[0] for name in amounts if ":" in name}
    *first, last = (amount(name, count) for name, count in amounts.items() if name not in typed)
    return f"{', '.join(first)} and {last}" if first else last


def _or_ask(own: str) -> str:
    return f"{own}. Otherwise ask an administrator" if own else "Ask an administrator"


def _latest_end(job: Job) -> float:
    return (job.start_time or 0) + (job.time_limit or math.inf)


def _period(found: Reservation) -> str:
    start, end = words.moment(found.start_time or 0), words.moment(found.end_time or 0)
    return f"The reservation {found.name} lasts from {start} to {end}."


@functools.lru_cache(maxsize=1 << 10)
def _hosts(node_list: str) -> Names:
    with contextlib.suppress(ValueError):  # a host list that is cut, or past its limit
        return frozenset(expand_hosts(node_list))
    return frozenset()
