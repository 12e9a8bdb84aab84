"""Cases for the alerts about the exporter."""

from tests.rules.cases.model import Case, Fires

_SQUEUE = "hpc_exporter_source_up source=squeue"
_CATALOG = "hpc_exporter_source_up source=catalog:head1:9097"
_SSHARE = "hpc_exporter_source_up source=sshare"
_LAST_READ = "hpc_exporter_source_last_success_time_seconds source=squeue"
_PARTIAL = "hpc_exporter_source_partial source=squeue"
_REFUSING = "workqueue_manager_state state=refusing project= user="
_COLLECTOR = "hpc_exporter_collector_success collector=node instance=head1:9341"
_WEST = "slurm_controller_info cluster_name=west version=26.05 instance=head3:9341"
_NOBODY = "No exporter{cluster} answers, or none has the job label that the rules expect."

CASES: list[Case] = [
    Fires(
        "HpcExporterDown",
        "critical",
        6,
        {"up": 0},
        "",
        _NOBODY,
        {"it restarts": {"up": "0x3 1x3"}, "a replica answers": {"up instance=head3:9341": 1}},
    ),
    Fires(
        "HpcExporterDown",
        "critical",
        6,
        {"up job=slurm": 1},
        "cluster=",
        _NOBODY.replace("{cluster}", ""),
    ),
    Fires(
        "HpcExporterDown",
        "warning",
        6,
        {"up": 1, "up instance=head3:9341": 0},
        "instance=head3:9341",
        "Target head3:9341{cluster} does not answer; another still does.",
        {"it restarts": {"up instance=head3:9341": "0x3 1x3"}},
    ),
    Fires(
        "HpcExporterSourceDown",
        "critical",
        6,
        {_SQUEUE: 0},
        "source=squeue",
        "Source squeue{cluster} is down, and nothing else lists its jobs or managers.",
        {
            "slurmctld restarts": {_SQUEUE: "0x3 1x3"},
            "a replica can read it": {f"{_SQUEUE} instance=head3:9341": 1},
        },
    ),
    Fires(
        "HpcExporterSourceDown",
        "critical",
        6,
        {_CATALOG: 0},
        "source=catalog:head1:9097",
        "Source catalog:head1:9097{cluster} is down, and nothing else lists its jobs or managers.",
        {"another catalog is up": {"hpc_exporter_source_up source=catalog:head2:9097": 1}},
    ),
    Fires(
        "HpcExporterSourceDown",
        "warning",
        6,
        {_SSHARE: 0, _SQUEUE: 1},
        "source=sshare",
        "Source sshare{cluster} is down, so its series are missing.",
        {
            "it is a manager that has finished": {
                _SSHARE: 1,
                "hpc_exporter_source_up source=manager:login1:9123": 0,
            }
        },
    ),
    Fires(
        "HpcExporterSourceStale",
        "warning",
        40,
        {_SQUEUE: 1, _LAST_READ: 0},
        "source=squeue",
        "Source squeue{cluster} was last read 40m 0s ago.",
        {
            "it is read every 25 minutes": {_LAST_READ: "0x24 1500x15"},
            "it is down, which has its own alert": {_SQUEUE: 0},
            "it is sstat, and no job runs": {
                _SQUEUE: None,
                "hpc_exporter_source_up source=sstat": 1,
                _LAST_READ.replace("squeue", "sstat"): 0,
            },
        },
    ),
    Fires(
        "HpcExporterPartialView",
        "warning",
        16,
        {_PARTIAL: 1},
        "source=squeue",
        "Source squeue{cluster} hides some records from the exporter's account, so totals are too "
        "low.",
        {"a replica sees everything": {f"{_PARTIAL} instance=head3:9341": 0}},
    ),
    Fires(
        "HpcExporterNamesWithheld",
        "info",
        16,
        {"hpc_exporter_names_withheld": 1},
        "",
        "The exporter{cluster} withholds names, so no alert about a job can fire.",
        {"Slurm's settings are read soon after": {"hpc_exporter_names_withheld": "1x5 0x10"}},
    ),
    Fires(
        "HpcExporterSeriesWithheld",
        "info",
        16,
        {"hpc_exporter_withheld collector=node": 1, "hpc_exporter_withheld collector=share": 1},
        "collector=node",
        "The exporter{cluster} withholds series of collector node, so some of its alerts cannot "
        "fire.",
        {"no alert needs them": {"hpc_exporter_withheld collector=node": 0}},
    ),
    Fires(
        "HpcExporterClustersMixed",
        "warning",
        6,
        {"slurm_controller_info cluster_name=east version=25.11": 1, _WEST: 1},
        "",
        'The targets{cluster} report 2 Slurm clusters: "east" "west". Give each its own cluster '
        "label, or one will hide the figures and alerts of another.",
        {
            "each has its own label": {_WEST: None, f"{_WEST} cluster=west": 1},
            "only their versions differ": {_WEST: None, _WEST.replace("west", "east"): 1},
        },
    ),
    Fires(
        "HpcExporterCollectorFailing",
        "warning",
        16,
        {_COLLECTOR: 0},
        "collector=node instance=head1:9341",
        "Collector node of head1:9341 fails.",
        {"it failed once": {_COLLECTOR: "1 0 1x14"}},
    ),
]

MANAGER_REFUSES = Fires(
    "HpcExporterManagerRefuses",
    "warning",
    16,
    {_REFUSING: 1},
    "manager",
    'Manager "login1:9123" does not accept the TLS or password settings, and no catalog lists it.',
    {"a catalog has its figures": {"workqueue_manager_info": 1}},
)
