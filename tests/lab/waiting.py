"""Waiting jobs that are drawn at random, many at once on one cluster, and what becomes of them.

A round draws the states of the nodes and the reservations, which its cases share. Each case has a
user, two accounts, a QOS and a partition of its own, so that its limits hold for it alone.
"""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.lab.processes import wait_for

CONF = """
    AccountingStorageEnforce=associations,limits,qos{safe}
    PriorityType=priority/multifactor
    MinJobAge=3600
    SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=1,bf_max_time=60
"""
NODES = ("c1", "c2", "c3", "c4", "c5", "c6", "g1", "g2")  # c1 always has room
FEATURES = {"c[1-3],g1": "old", "c[4-6],g2": "new"}
FIRST_USER = 100
_ENDED = ("COMPLETED", "FAILED", "TIMEOUT")  # a spent budget ends running jobs
AT_REST = ("PENDING", "RESV_DEL_HOLD", "CANCELLED", *_ENDED)
_NOT_COMPETING = ("Dependency", "JobHeld", "BeginTime", "Reservation")

_SIZES = ("cpu=2", "cpu=5", "cpu=9", "mem=3G", "mem=9G", "node=1", "node=2", "gres/gpu=1")
_MINUTES = ("cpu=0", "cpu=100", "cpu=700", "cpu=100000", "gres/gpu=50")
_COUNTS = (0, 1, 1, 3)
_SHARED = {
    "GrpTRES": _SIZES,
    "GrpJobs": _COUNTS,
    "GrpTRESMins": _MINUTES,
    "GrpTRESRunMins": _MINUTES,
    "GrpWall": (0, 50, 100000),
}
_OF_ONE_JOB = {
    "MaxWall": (30, 100, 3000),
    "MaxTRESPerJob": _SIZES,
    "MaxTRESPerNode": ("cpu=1", "cpu=3", "mem=3G", "gres/gpu=1"),
    "MaxTRESMinsPerJob": _MINUTES[1:],
}
_OF_ASSOCIATIONS = _SHARED | _OF_ONE_JOB | {"MaxJobs": _COUNTS}
_OF_QOS = {
    **_SHARED,
    **_OF_ONE_JOB,
    **dict.fromkeys(("MaxTRESPerUser", "MaxTRESPerAccount"), _SIZES),
    **dict.fromkeys(("MaxJobsPerUser", "MaxJobsPerAccount"), _COUNTS),
    "MinTRESPerJob": ("cpu=2", "gres/gpu=1"),
}


@dataclass
class Case:
    name: str
    user: int
    nodes: list
    story: list = field(default_factory=list)  # all that was drawn, for a failure's message
    job_id: str = ""


def script(cluster, program, lines):
    """Many commands in one process."""
    options = ["-i"] if program == "sacctmgr" else []
    cluster.run(program, *options, input="\n".join([*lines, "quit\n"]).encode())


def wait_for_accounting(cluster, marker):
    """slurmdbd passes its changes on in order, so a new QOS of this name is the last to arrive."""
    cluster.run("sacctmgr", "-i", "add", "qos", marker)
    show = ("scontrol", "show", "assoc_mgr", "flags=qos", f"qos={marker}")
    wait_for(lambda: f"QOS={marker}" in cluster.run(*show))


def add_holders(cluster, users):
    """For each name, the QOS NAME and NAMEp, and its user in the account NAME under NAMEup."""
    cluster.run("sacctmgr", "-i", "add", "qos", ",".join(f"{name},{name}p" for name in users))
    lines = [f"Cluster - '{cluster.name}'"]
    for name, user in users.items():
        lines += ["Parent - 'root'", f"Account - '{name}up'", f"Parent - '{name}up'"]
        lines += [f"Account - '{name}'", f"Parent - '{name}'"]
        lines += [f"User - 'user{user}':DefaultAccount='{name}':QOS='{name}'"]
    (cluster.folder / "holders").write_text("\n".join([*lines, ""]))
    cluster.run("sacctmgr", "-i", "load", cluster.folder / "holders")
    wait_for_accounting(cluster, f"{name}holders")


def states(cluster):
    rows = cluster.run("squeue", "-ah", "-t", "all", "-o", "%i %T").splitlines()
    return dict(row.split() for row in rows)


def settle(cluster, allowed=AT_REST):
    """Waits until two whole cycles of scheduling have changed nothing, and gives the states."""

    def cycles(of_backfill):
        # Backfill rests while nothing changes.
        cluster.run("scontrol", "update", "PartitionName=all", "State=UP")
        counts = re.findall(r"Total cycles: *(\d+)", cluster.run("sdiag"))
        return int(counts[-1 if of_backfill else 0])

    def look():
        """Backfill counts no cycle unless some job competes for nodes."""
        reasons = cluster.run("squeue", "-ah", "-t", "PD", "-o", "%r").splitlines()
        return states(cluster), not all(each.startswith(_NOT_COMPETING) for each in reasons)

    def is_still():
        before, is_queued = seen = look()
        if not set(before.values()) <= set(allowed):
            return False
        if "PENDING" in before.values():
            first = cycles(is_queued)
            wait_for(lambda: cycles(is_queued) >= first + 3 or look() != seen, 60, interval=0.4)
            if cycles(is_queued) < first + 3:
                return False
        return look() == seen

    wait_for(is_still, 240, interval=0.5)
    return states(cluster)


class Round:
    """Making one fills the cluster. `let_time_pass` then ends all that ends by itself."""

    def __init__(self, cluster, seed, size):
        self.cluster, self._random = cluster, random.Random(seed)
        self._prefix = f"r{seed}"
        self.story, self._running, self._later = [], [], []
        self.cases = [self._case(number) for number in range(size)]
        self._add_holders()
        self._fill_nodes()
        self._reserve()
        for number, case in enumerate(self.cases):
            self._submit(case, self.cases[:number])
        self._running += filter(None, map(self._neighbour, self.cases))
        wait_for(lambda: set(cluster.states(*self._running)) == {"RUNNING"}, 90, interval=0.3)
        limits = [self._limits(case) for case in self.cases]
        with ThreadPoolExecutor(6) as pool:  # slurmdbd 22.05 idles for 0.3 s at each command
            list(pool.map(lambda lines: script(cluster, "sacctmgr", lines), filter(None, limits)))
        wait_for_accounting(cluster, f"{self._prefix}limits")
        script(cluster, "scontrol", self._changes())
        if "gone" in self._reservations:
            self._wait_for_end("gone")
        released = [case.job_id for case in self.cases if case.job_id and not self._chance(0.04)]
        for case in self.cases:
            if case.job_id in released:
                cluster.run("scontrol", "release", case.job_id, check=False)
        now = settle(cluster, ("RUNNING", *AT_REST))
        self.waiting = [c for c in self.cases if now.get(c.job_id) in ("PENDING", "RESV_DEL_HOLD")]

    def let_time_pass(self):
        """Gives the ids of the waiting jobs that then started."""
        # Backfill keeps nodes for jobs that a limit stops, and so other cases would starve.
        names = ",".join(case.name for case in self.cases)
        self.cluster.run("sacctmgr", "-i", "modify", "qos", names, "set", "Flags+=NoReserve")
        wait_for_accounting(self.cluster, f"{self._prefix}passed")
        for line in self._later:
            self.cluster.run("scontrol", *line.split(), check=False)  # the job may have run
        self.cluster.run("scancel", *self._running, check=False)
        if "own" in self._reservations:
            settle(self.cluster)
            self.cluster.run("scontrol", "update", "ReservationName=own", "EndTime=now+1")
            self._wait_for_end("own")
        now = settle(self.cluster)
        return {case.job_id for case in self.waiting if now[case.job_id] in _ENDED}

    def clear(self):
        cluster = self.cluster
        cluster.run("scancel", *filter(None, (case.job_id for case in self.cases)), check=False)
        wait_for(lambda: not cluster.run("squeue", "-ah"))
        names = re.findall(r"ReservationName=(\S+)", cluster.run("scontrol", "show", "reservation"))
        lines = [f"delete ReservationName={name}" for name in names]
        script(cluster, "scontrol", lines + [f"delete PartitionName={c.name}" for c in self.cases])
        cluster.run(
            "scontrol", "update", f"NodeName={','.join(NODES)}", "State=RESUME", check=False
        )
        wait_for(lambda: cluster.run("sinfo", "-h", "-p", "all", "-o", "%T") == "idle", 60)

    def _wait_for_end(self, reservation):
        show = ("scontrol", "show", "reservation", reservation)
        wait_for(lambda: "State=ACTIVE" not in self.cluster.run(*show, check=False))

    def _chance(self, share):
        return self._random.random() < share

    def _case(self, number):
        nodes = {*self._random.sample(NODES, self._random.randint(1, 6))}
        nodes |= {"c1"} if self._chance(0.4) else set()
        return Case(f"{self._prefix}n{number}", FIRST_USER + number, sorted(nodes))

    def _add_holders(self):
        add_holders(self.cluster, {case.name: case.user for case in self.cases})
        lines = [
            f"update NodeName={n} AvailableFeatures={f} ActiveFeatures={f}"
            for n, f in FEATURES.items()
        ]
        for case in self.cases:
            own = f" QoS={case.name}p" if self._chance(0.4) else ""
            case.story.append(f"create PartitionName={case.name} Nodes={','.join(case.nodes)}{own}")
            lines.append(case.story[-1])
        script(self.cluster, "scontrol", lines)

    def _fill_nodes(self):
        for node in NODES[1:]:
            whole = ["-c", self._random.choice((128, 128, 126))]
            licenses = ["-L", "matlab:17"] if node == "c2" else []
            options = ("-p", "all", "-w", node, "-t", 20, *whole, *licenses)
            self._running.append(self.cluster.submit(*options, "--wrap", "sleep 1200"))
        wait_for(lambda: set(self.cluster.states(*self._running)) == {"RUNNING"}, interval=0.3)

    def _reserve(self):
        """Each on a node of its own. Those that end by themselves are deleted as time passes."""
        nodes = self._random.sample(NODES[1:], 5)
        users = ",".join(f"user{case.user}" for case in self.cases)
        kinds = {
            "maint": "StartTime=now+30minutes Duration=60 Flags=MAINT Users=root",
            "forever": "StartTime=now Duration=UNLIMITED Flags=IGNORE_JOBS Users=root",
            "daily": "StartTime=now+20hours Duration=120 Flags=DAILY Users=root",
            "own": f"StartTime=now+1hours Duration=4000 Users={users}",
            "gone": f"StartTime=now+1hours Duration=4000 Users={users}",
        }
        self._reservations = {}
        for (name, settings), node in zip(kinds.items(), nodes, strict=True):
            if self._chance(0.6):
                self._reservations[name] = node
                self.story.append(f"create ReservationName={name} Nodes={node} {settings}")
        script(self.cluster, "scontrol", self.story)
        self._later += ["delete ReservationName=maint"]
        self._later += ["update ReservationName=own StartTime=now Duration=4000 Flags=IGNORE_JOBS"]

    def _submit(self, case, earlier):
        pick, chance = self._random.choice, self._chance
        options = ["-t", pick((10, 10, 45, 120, 1800)), "-c", pick((1, 1, 2, 4))]
        if chance(0.25):
            options += ["-N", self._random.randint(1, len(case.nodes))]
        elif chance(0.2):
            options += ["-n", pick((2, 3))]
        if chance(0.3):
            options += [pick(("--mem=2G", "--mem=5G", "--mem-per-cpu=2G"))]
        if "g" in "".join(case.nodes) and chance(0.25):
            options += [pick(("--gres=gpu:1", "--gres=gpu:a100:2", "--gpus=4"))]
        if chance(0.2):
            options += [pick(("-w", "-w", "-x")), pick(case.nodes)]
        if chance(0.15):
            options += ["-C", pick(("old", "new", "old|new"))]
        if chance(0.1):
            options += ["-L", pick(("matlab:2", "matlab:5"))]
        if chance(0.04):
            options += [pick(("--exclusive", "--time-min=5", "--mem=0"))]
        own = [n for n in ("own", "gone") if self._reservations.get(n) in case.nodes]
        if own and chance(0.15):
            options += ["--reservation", pick(own)]
        others = [each.job_id for each in earlier if each.job_id]
        if others and chance(0.2):
            targets = [
                f"{pick(('afterok', 'afterany', 'after'))}:{pick(others[-6:])}" for _ in "ab"
            ]
            options += ["-d", pick((targets[0], targets[0], ",".join(targets), "?".join(targets)))]
        elif chance(0.03):
            failing = self.cluster.submit("-p", "all", "-w", "c1", "--wrap", "false")
            options += ["-d", f"afterok:{failing}"]
        begins_later = chance(0.05)
        options += ["--begin=now+10minutes"] if begins_later else []
        also = ",gpu" if chance(0.05) else ""
        options += ["-p", case.name + also, "-A", case.name, "-q", case.name, "--hold"]
        case.story.append(" ".join(map(str, options)))
        command = ("sbatch", "--parsable", "-o", "/dev/null", *options, "--wrap", "true")
        case.job_id = self.cluster.run(*command, user=case.user, check=False)  # or it is refused
        if case.job_id and begins_later:
            self._later.append(f"update JobId={case.job_id} StartTime=now")

    def _neighbour(self, case):
        """A running job under the same limits."""
        if not self._chance(0.3):
            return None
        case.story.append("has a running job of 2 CPUs")
        options = ("-p", "all", "-w", "c1", "-A", case.name, "-q", case.name, "-c", 2, "-t", 20)
        return self.cluster.submit(*options, "--wrap", "sleep 1200", user=case.user)

    def _limits(self, case):
        """Half of them name the same limit as the one before, which shows who overrides whom."""
        name, pick = case.name, self._random.choice
        holders = [
            (f"qos {name}", _OF_QOS),
            (f"qos {name}p", _OF_QOS),
            (f"account {name}", _OF_ASSOCIATIONS),
            (f"account {name}up", _OF_ASSOCIATIONS),
            (f"user user{case.user} account={name}", _OF_ASSOCIATIONS),
        ]
        lines, limit = [], ""
        for holder, limits in self._random.sample(holders, pick((0, 1, 1, 2, 2, 3))):
            limit = limit if limit in limits and self._chance(0.5) else pick(list(limits))
            lines.append(f"modify {holder} set {limit}={pick(limits[limit])}")
        if self._chance(0.25):
            flag = pick(("Flags=OverPartQOS", "Flags=PartitionTimeLimit", "LimitFactor=2"))
            lines.append(f"modify qos {name} set {flag}")
        case.story += lines
        return lines

    def _changes(self):
        """What an administrator does after the jobs were submitted."""
        pick, lines = self._random.choice, []
        for node in self._random.sample(NODES[1:], pick((1, 2, 2))):
            lines.append(f"update NodeName={node} State={pick(('DRAIN', 'FAIL'))} Reason=broken")
        if "gone" in self._reservations:
            lines.append(
                "update ReservationName=gone StartTime=now EndTime=now+2 Flags=IGNORE_JOBS"
            )
        self.story += lines
        for case in self.cases:
            if self._chance(0.15):
                change = pick(
                    (
                        *("MaxTime=30", "MaxTime=30", "MaxNodes=1", "MinNodes=2", "State=DOWN"),
                        *("State=DRAIN", "AllowAccounts=account1", f"DenyQos={case.name}"),
                    )
                )
                case.story.append(f"update PartitionName={case.name} {change}")
                lines.append(case.story[-1])
        return lines
