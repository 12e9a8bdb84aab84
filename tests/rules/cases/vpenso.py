"""Cases for the other exporter's names that a real cluster's series do not show."""

from tests.rules.cases.model import Case, Yields

_PRIVATE_JOBS = "state=running user= account= partition="

CASES: list[Case] = [
    Yields(
        "PrivateData's sums are no node, user or account, and what it hides is not 0",
        {
            "hpc_exporter_names_withheld": 1,
            "hpc_exporter_omitted collector=queue": 0,
            "slurm_node_capacity_cpus node=": 640,
            "slurm_node_allocated_cpus node=": 40,
            f"slurm_queue_jobs {_PRIVATE_JOBS}": 5,
            f"slurm_queue_cpus {_PRIVATE_JOBS}": 40,
        },
        {
            "slurm_cpus_total": {"": 640},
            "slurm_cpus_alloc": {"": 40},
            "slurm_queue_running": {"": 5},
            **{
                f"slurm_{name}": {}
                for name in (
                    *("cpus_idle", "cpus_other", "node_cpu_total", "nodes_idle", "queue_failed"),
                    *("user_jobs_running", "account_cpus_running"),
                )
            },
        },
    )
]
