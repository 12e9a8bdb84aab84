"""Per-job series and sstat calls of four sites, on a generated day of jobs."""

from statistics import mean

from exporter.slurm.settings import SlurmSettings
from tests.support.simulated_day import Site, simulate

SITES = {
    "small": Site(jobs_a_day=1000, running=150, pending=100, users=30),
    "medium": Site(jobs_a_day=12_000, running=1500, pending=3000, users=150),
    "large": Site(jobs_a_day=72_000, running=10_000, pending=40_000, users=400),
    "large, short jobs": Site(jobs_a_day=72_000, running=2000, pending=2000, users=400),
}


def main() -> None:
    runs = [(name, site, SlurmSettings()) for name, site in SITES.items()]
    no_limit = SlurmSettings(max_new_jobs_per_hour=10**9)
    runs += [(f"{name}, no limit", site, no_limit) for name, site in list(SITES.items())[2:]]
    for name, site, settings in runs:
        day = simulate(site, settings)
        print(
            f"{name}: {mean(day.series):,.0f} series, {day.new_series:,} new ones of "
            f"{day.new_jobs:,} jobs, {day.returns:,} returns, {day.calls / 1440:.0f} sstat calls a "
            f"minute, {day.gpu_coverage:.1%} of older jobs' GPUs sampled, "
            f"{len(day.bad_endings_shown):,} of {len(day.bad_endings):,} bad endings with series",
            flush=True,
        )


if __name__ == "__main__":
    main()
