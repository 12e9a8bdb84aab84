"""Settings of one Slurm cluster: the `slurm` section, or an entry of `clusters`."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from exporter.settings.values import Duration, Section


class SlurmSettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Read Slurm.")] = True
    user: Annotated[
        str | None,
        Meta(
            description="A name, or 'me': ask only for this user's jobs, and turn the cluster's "
            "collectors off. It is also the default of --workqueue.user.",
        ),
    ] = None
    conf: Annotated[
        Path | None, Meta(description="The slurm.conf that the commands use. Default: Slurm's own.")
    ] = None
    command_folder: Annotated[
        Path | None, Meta(description="Where squeue and the other commands are. Default: PATH.")
    ] = None
    rest_url: Annotated[
        str | None,
        Meta(description="Read slurmrestd instead of the commands: http://, https:// or unix://."),
    ] = None
    token_file: Annotated[
        Path | None,
        Meta(description="A JWT for slurmrestd or the commands; read again when it changes."),
    ] = None
    ca_file: Annotated[
        Path | None, Meta(description="Who signed slurmrestd's certificate. Default: the system's.")
    ] = None
    rest_max_mebibytes: Annotated[
        int, Meta(description="A larger reply from slurmrestd is refused.", ge=1)
    ] = 512
    jobs_file: Annotated[
        tuple[Path, ...],
        Meta(description="Saved 'scontrol show job' text or job pages: a file or a folder."),
    ] = ()
    nodes_file: Annotated[
        tuple[Path, ...], Meta(description="Saved 'scontrol show node' text: a file or a folder.")
    ] = ()
    max_jobs: Annotated[
        int, Meta(description="Jobs that get their own series. Totals cover every job.", ge=0)
    ] = 5000
    max_new_jobs_per_hour: Annotated[
        int,
        Meta(
            description="Jobs that may start to have series of their own, on average. Bad endings "
            "and managers' jobs come first. Totals and /probe?job= cover every job.",
            ge=1,
        ),
    ] = 1000
    max_job_nodes: Annotated[
        int, Meta(description="Series of slurm_job_node_info, and of slurm_job_gpu_info.", ge=0)
    ] = 20000
    max_users: Annotated[
        int, Meta(description="Users with their own share, limit and scheduler series.", ge=0)
    ] = 1000
    slow_interval: Annotated[
        Duration,
        Meta(description="Shares, limits, licences and reservations are read at most this often."),
    ] = Duration(300)
    usage_jobs_per_minute: Annotated[
        int, Meta(description="The most jobs that sstat is asked about; 0 turns it off.", ge=0)
    ] = 300
    usage_controller_time: Annotated[
        Duration,
        Meta(
            description="How much of slurmctld's time sstat may take each minute. A call takes "
            "longer on a longer queue, so 150ms allows 300 calls at 8,000 jobs and 63 at 50,000."
        ),
    ] = Duration(0.15)
    usage_parallel_calls: Annotated[int, Meta(description="Calls of sstat at once.", ge=1)] = 4
    sstat_socket: Annotated[
        Path | None,
        Meta(
            description="The socket of the helper that runs sstat as SlurmUser, such as "
            "/run/hpc-exporter-sstat.sock. With it, an ordinary account gets every job's usage."
        ),
    ] = None
    placement_calls_per_minute: Annotated[
        int, Meta(description="Calls to slurmctld for GPU indices; 0 turns them off.", ge=0)
    ] = 30
    probes_per_minute: Annotated[
        int, Meta(description="Requests to /probe?job= that may ask Slurm for details.", ge=1)
    ] = 30
    new_counter_hold: Annotated[
        Duration,
        Meta(
            description="How long a new counter of runs or hours stays at 0, so that "
            "every Prometheus sees its first step. Set it above your scrape interval."
        ),
    ] = Duration(120)
    max_counter_groups: Annotated[
        int,
        Meta(
            description="Sets of partition, account and user with counters of their own. One user "
            "gets about a twentieth of them. Totals cover every job.",
            ge=0,
        ),
    ] = 5000
    publish_private: Annotated[
        bool, Meta(description="Name jobs and users although PrivateData hides them from users.")
    ] = False
