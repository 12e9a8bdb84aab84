import pytest

from tests.lab import jobs
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster

CONF = """
    PriorityType=priority/multifactor
    AccountingStorageEnforce=limits,qos
    PartitionName=third Nodes=c1,g1 State=DRAIN
    PartitionName=secret Nodes=c2 Hidden=YES
    NodeName=spare CPUs=8 RealMemory=1000 State=FUTURE
"""
ACCOUNTING = (
    "add qos small GrpTRES=cpu=4 MaxTRESPerUser=gres/gpu=2,mem=10G MaxJobsPerAccount=3 "
    "GrpWall=1000 GrpTRESMins=cpu=5000",
    "modify user user1 set qos+=small MaxJobs=30",
    "modify account account2 set GrpTRES=gres/gpu=6 MaxSubmitJobs=50",
    "add account sub parent=account2 fairshare=parent",
    "add user user3 account=sub partition=gpu GrpJobs=4",
)
RESERVATIONS = {
    "maint": "StartTime=now+1day Duration=120 Nodes=c[4-5] Users=root Flags=MAINT,IGNORE_JOBS",
    "for a class": "StartTime=now Duration=600 Licenses=matlab:3 Users=user1 Flags=LICENSE_ONLY",
}


def _busy(release):
    with Cluster(release, accounting=True, conf=CONF) as cluster:
        for command in ACCOUNTING:
            cluster.run("sacctmgr", "-i", *command.split())
        wait_for(lambda: "GrpJobs=4(" in cluster.run("scontrol", "show", "assoc_mgr"))
        cluster.ids = jobs.submit_awkward(cluster)
        limited = ("--qos=small", "-c4", "--licenses=matlab:5", "--wrap", "sleep 3000")
        cluster.wait_state(cluster.submit(*limited), "RUNNING")
        held = cluster.ids["limited"] = cluster.submit(*limited)
        wait_for(lambda: cluster.run("squeue", "-h", "-j", held, "-o", "%r") == "QOSGrpCpuLimit")
        for name, options in RESERVATIONS.items():
            create = ("scontrol", "create", "reservation", f"ReservationName={name}")
            cluster.run(*create, *options.split())
        cluster.run("scontrol", "update", "nodename=c5", "state=down", "reason=no power\nsee log")
        yield cluster


@pytest.fixture(scope="package")
def busy_26():
    """The awkward jobs, and one that a QOS limit holds. Tests leave it as they found it."""
    yield from _busy("26.05")


@pytest.fixture(scope="package")
def busy_24():
    yield from _busy("24.11")


@pytest.fixture(scope="package")
def busy_22():
    yield from _busy("22.05")


@pytest.fixture(params=["26", "24", "22"], scope="module")
def busy(request):
    return request.getfixturevalue(f"busy_{request.param}")
