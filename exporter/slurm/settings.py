"""Settings of one Slurm cluster: the `slurm` section, or an entry of `clusters`."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from exporter.core.settings import Duration, Section


class SlurmSettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Read Slurm.")] = True
    user: Annotated[
        str | None,
        Meta(
            description="Read only this user's jobs, and nothing about nodes, shares or limits. "
            "Give a user name, or 'me'. It is also the default of --workqueue.user.",
        ),
    ] = None
    conf: Annotated[
        Path | None,
        Meta(
            description="The slurm.conf that Slurm's commands use. Default: the one that they "
            "find themselves."
        ),
    ] = None
    command_folder: Annotated[
        Path | None,
        Meta(
            description="The folder that holds squeue and Slurm's other commands. Default: search "
            "PATH."
        ),
    ] = None
    rest_url: Annotated[
        str | None,
        Meta(
            description="Read slurmrestd at this URL in place of Slurm's commands. It begins with "
            "http://, https:// or unix://."
        ),
    ] = None
    token_file: Annotated[
        Path | None,
        Meta(
            description="A file with a token from 'scontrol token', for slurmrestd or the "
            "commands. It is read again when it changes."
        ),
    ] = None
    ca_file: Annotated[
        Path | None,
        Meta(
            description="The certificate of the authority that signed slurmrestd's certificate. "
            "Default: the system's authorities."
        ),
    ] = None
    rest_max_mebibytes: Annotated[
        int, Meta(description="The largest reply from slurmrestd that is accepted, in MiB.", ge=1)
    ] = 512
    jobs_file: Annotated[
        tuple[Path, ...],
        Meta(
            description="Read jobs from a file or folder with saved 'scontrol show job' output or "
            "job pages."
        ),
    ] = ()
    nodes_file: Annotated[
        tuple[Path, ...],
        Meta(
            description="Read nodes from a file or folder with saved 'scontrol show node' output."
        ),
    ] = ()
    max_jobs: Annotated[
        int,
        Meta(
            description="The most jobs that have series of their own. Totals always cover all "
            "jobs.",
            ge=0,
        ),
    ] = 5000
    max_new_jobs_per_hour: Annotated[
        int,
        Meta(
            description="The most jobs that begin to have series of their own in an hour, on "
            "average. Jobs that ended badly and the jobs of managers come first. Totals always "
            "cover all jobs.",
            ge=1,
        ),
    ] = 1000
    max_job_nodes: Annotated[
        int,
        Meta(
            description="The most series of slurm_job_node_info, and the most of "
            "slurm_job_gpu_info.",
            ge=0,
        ),
    ] = 20000
    max_users: Annotated[
        int,
        Meta(
            description="The most users that have their own series of shares, limits and requests "
            "to the controller.",
            ge=0,
        ),
    ] = 1000
    slow_interval: Annotated[
        Duration,
        Meta(
            description="The shortest time between two readings of shares, limits, licences and "
            "reservations."
        ),
    ] = Duration(300)
    usage_jobs_per_minute: Annotated[
        int,
        Meta(
            description="The most sstat calls a minute. Each call samples the usage of one job. 0 "
            "turns sampling off.",
            ge=0,
        ),
    ] = 300
    usage_controller_time: Annotated[
        Duration,
        Meta(
            description="How much of slurmctld's time the sstat calls may take each minute. A "
            "call takes longer on a longer queue: 90ms allows 300 calls with 4,000 jobs, and 38 "
            "with 50,000."
        ),
    ] = Duration(0.09)
    usage_parallel_calls: Annotated[
        int, Meta(description="The most sstat calls that run at the same time.", ge=1)
    ] = 4
    sstat_socket: Annotated[
        Path | None,
        Meta(
            description="The socket of the helper that runs sstat as SlurmUser, such as "
            "/run/hpc-exporter-sstat.sock. With it, an ordinary account gets every job's usage."
        ),
    ] = None
    placement_calls_per_minute: Annotated[
        int,
        Meta(
            description="The most calls a minute that ask slurmctld which GPUs a job holds. 0 "
            "turns them off.",
            ge=0,
        ),
    ] = 30
    probes_per_minute: Annotated[
        int,
        Meta(
            description="The most jobs a minute whose details /probe?job= and the job pages may "
            "ask Slurm for.",
            ge=1,
        ),
    ] = 90
    new_counter_hold: Annotated[
        Duration,
        Meta(
            description="How long a new counter of jobs or hours stays at 0, so that Prometheus "
            "sees its first increase. Set it above your scrape interval."
        ),
    ] = Duration(120)
    max_counter_groups: Annotated[
        int,
        Meta(
            description="The most combinations of partition, account and user that have counters "
            "of their own. One user gets about a twentieth of them. Totals always cover all jobs.",
            ge=0,
        ),
    ] = 5000
    publish_private: Annotated[
        bool,
        Meta(
            description="Publish what Slurm's PrivateData hides from users, even without a "
            "password. Use it only if something else, such as a proxy, protects the exporter."
        ),
    ] = False
