"""Time and memory of the node collector by cluster size, on generated `scontrol show node` text."""

import argparse
import gzip
import random
import re
import tempfile
from pathlib import Path

from benchmarks.measure import Timings, fetch, memory_megabytes
from exporter.slurm.system import DEMO
from tests.lab.exporter import Exporter

GOAL = 12


def listing(nodes: int, seed: int) -> str:
    """The demo's eight nodes over and over, each with its own name, load and use."""
    chance = random.Random(seed)
    recorded = (DEMO / "cluster" / "nodes.txt").read_text().strip().split("\n\n")
    records = []
    for number in range(nodes):
        cpus = chance.randrange(129)
        own = {
            "NodeName": f"node{number:05}",
            "CPUAlloc": cpus,
            "AllocMem": cpus * 1000,
            "AllocTRES": f"cpu={cpus},mem={cpus * 1000}M",
            "CPULoad": f"{chance.uniform(0, 128):.2f}",
            "FreeMem": chance.randrange(512000),
        }
        record = recorded[number % len(recorded)]
        for key, value in own.items():
            record = re.sub(rf"{key}=\S*", f"{key}={value}", record, count=1)
        records.append(record)
    return "\n\n".join(records)


def measure(nodes: int, rounds: int) -> tuple[float, float]:
    """The seconds of a scrape after every node has changed, and the megabytes that it adds."""
    timings = Timings()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nodes.txt")
        path.write_text(listing(1, 0))
        with Exporter(f"--slurm.nodes-file={path}", "--refresh.min-interval=0s") as exporter:
            fetch(exporter)
            idle = memory_megabytes(exporter)
            for seed in range(rounds):
                path.write_text(listing(nodes, seed))
                timings.take("scrape", lambda: fetch(exporter))
            assert gzip.decompress(fetch(exporter)).count(b"\nslurm_node_state{") == nodes
            peak = memory_megabytes(exporter)
    seconds = timings.median("scrape")
    print(
        f"{nodes} nodes: {seconds * 1000:.0f} ms, peak {peak:.0f} MB, {peak - idle:.1f} above idle"
    )
    return seconds, peak - idle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    small, large = (measure(n, options.rounds) for n in (options.nodes // 10, options.nodes))
    print(f"time {large[0] / small[0]:.1f} x, memory {large[1] / small[1]:.1f} x (goal {GOAL})")


if __name__ == "__main__":
    main()
