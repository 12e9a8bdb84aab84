"""What scrapes cost slurmctld and slurmdbd, by their own statistics, with all background calls."""

import re
import time
from collections import Counter
from typing import NamedTuple, Self

from benchmarks.living_queue import Environment, slurm

LISTING = "REQUEST_JOB_INFO"
_ROW = re.compile(r"(\w+) *\( *\d+\) count:(\d+) .*total_time:(\d+)")
# The daemons send these to each other, and the last is our own look at slurmdbd's statistics.
_NOT_A_CLIENTS = re.compile(
    r"MESSAGE_|ACCOUNTING_|REQUEST_(COMPLETE|STEP_COMPLETE)"
    r"|DBD_(JOB_|STEP_|NODE_|SEND_|CLUSTER_|REGISTER_|GET_STATS)"
)


class Load(NamedTuple):
    """By the type of request. Those of slurmdbd begin with DBD_."""

    requests: Counter[str]
    microseconds: Counter[str]

    @classmethod
    def so_far(cls, env: Environment) -> Self:
        load = cls(Counter(), Counter())
        for command in (["sdiag"], ["sacctmgr", "show", "stats"]):
            by_type = slurm(env, *command).partition("statistics by user")[0]
            for name, count, total in _ROW.findall(by_type):
                if not _NOT_A_CLIENTS.match(name):
                    key = "DBD_INIT" if name == "SLURM_PERSIST_INIT" else name
                    load.requests[key], load.microseconds[key] = int(count), int(total)
        return load

    def since(self, earlier: "Load") -> "Load":
        own = Counter(["REQUEST_STATS_INFO", "DBD_INIT", "DBD_FINI"])
        return Load(
            self.requests - earlier.requests - own, self.microseconds - earlier.microseconds
        )

    def count(self, prefix: str) -> int:
        return sum(count for name, count in self.requests.items() if name.startswith(prefix))

    def seconds(self, prefix: str) -> float:
        return sum(us for name, us in self.microseconds.items() if name.startswith(prefix)) / 1e6

    def controller_seconds(self, a_listing: float) -> float:
        """Each listing counts at the same mean, since a minute's two vary more than all else."""
        others = self.seconds("REQUEST_") - self.microseconds[LISTING] / 1e6
        return others + self.requests[LISTING] * a_listing


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))
