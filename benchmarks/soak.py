"""10,000 scrapes from 20 clients under faults. Fails on a wrong answer, a leak or growth."""

import tempfile

from benchmarks.measure import memory_megabytes
from tests.lab.soak import Soak


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Soak(folder) as soak:
        soak.run(scrapes=1000)
        descriptors, warm = soak.settle(), memory_megabytes(soak.exporter, "VmRSS")
        soak.run(scrapes=10_000)
        left, final = soak.settle(), memory_megabytes(soak.exporter, "VmRSS")
    print(dict(soak.outcomes))
    print(f"descriptors {descriptors} then {left}; memory {warm:.1f} MB then {final:.1f} MB")
    assert left == descriptors
    assert final <= 1.1 * warm


if __name__ == "__main__":
    main()
