"""A cluster on which jobs wait and end for each of the usual causes."""

from tests.lab.processes import wait_for

# With the lab's ReturnToService=2, a node that was set down would come back at any moment.
CONF = """
    MinJobAge=3600
    ReturnToService=1
    AccountingStorageEnforce=limits
    PriorityType=priority/multifactor
    PriorityWeightAge=1000
    PriorityWeightJobSize=2000
    PriorityWeightPartition=3000
    PreemptType=preempt/partition_prio
    PreemptMode=CANCEL
    JobAcctGatherParams=OverMemoryKill
    JobAcctGatherFrequency=1
    PartitionName=urgent Nodes=c3 PriorityTier=10
"""
_HOLD_MEMORY = "/usr/bin/python3 -c \"import time; m = b'x' * ({} << 20); time.sleep({})\""
_WORK = "timeout 2 sh -c 'while :; do :; done'"


def submit(cluster):
    """Needs CONF, accounting and 8 nodes. Returns the ids by name, once each job has its fate."""
    ids = {}

    def batch(key, options, script="sleep 3000", user=1):
        ids[key] = cluster.submit("-J", key, *options.split(), "--wrap", script, user=user)

    def wait(key, state):
        cluster.wait_state(ids[key], state, timeout=150)

    cluster.run("sacctmgr", "-i", "modify", "account", "account2", "set", "GrpTRES=cpu=4")
    batch("timeout", "-w c6 -t 1 -c 64", f"{_WORK}; sleep 3000")
    batch("memory", "-w c1 --mem=50M", _HOLD_MEMORY.format(200, 3000))
    batch("node-failure", "-w c2 --requeue")
    batch("preempted", "-w c3 --exclusive")
    batch("cancelled", "-w c1")
    batch("withdrawn", "--hold")
    batch("no-folder", "-w c1 -o /etc/missing/out")
    batch("exit-3", "-w c1", f"{_WORK}; srun {_HOLD_MEMORY.format(100, 3)}; srun false; exit 3")
    batch("killed", "-w c1", "kill -9 $$")
    batch("array", "-w c1 --array=3-4", "exit $SLURM_ARRAY_TASK_ID")
    batch("within-limit", "-w c1 -c 3", user=2)
    batch("gpu", "-p gpu -w g1 --gres=gpu:1 -c 128")
    batch("dependent", f"-d afterok:{ids['exit-3']}")
    het = ["-n", "1", "-w", "c1", "--wrap", "exit 5", ":", "-n", "2", "-w", "c6", "-t", "60"]
    ids["het"] = cluster.submit(*het)
    for key in ("timeout", "node-failure", "preempted", "cancelled", "within-limit", "gpu"):
        wait(key, "RUNNING")
    cluster.run("scontrol", "update", f"jobid={ids['timeout']}", "EndTime=now+15")
    batch("over-limit", "-c 2", user=2)
    batch("urgent", "-p urgent --exclusive")
    batch("next", "-p gpu -w g1 --gres=gpu:1")
    batch("behind", "-p gpu -w g1 --gres=gpu:1 --nice=100")
    cluster.run("scancel", ids["cancelled"])
    cluster.run("scancel", ids["withdrawn"], user=1)
    for node in ("c2", "c4"):
        cluster.run("scontrol", "update", f"nodename={node}", "state=down", "reason=bad DIMM")
    reserve = ("reservationname=repair", "starttime=now+30minutes", "duration=60", "flags=maint")
    cluster.run("scontrol", "create", "reservation", *reserve, "users=root", "nodes=c5")
    batch("dead-node", "-w c4")
    batch("maintenance", "-w c5")
    for key, state in {
        "memory": "FAILED",  # the state OUT_OF_MEMORY needs cgroups
        "preempted": "PREEMPTED",
        "exit-3": "FAILED",
        "het": "FAILED",
        "timeout": "TIMEOUT",
    }.items():
        wait(key, state)
    accounted = ("sacct", "-nPX", "-o", "State", "-j", ids["timeout"])
    wait_for(lambda: cluster.run(*accounted) == "TIMEOUT", interval=0.5)
    return ids


def forget_ended_jobs(cluster):
    """The controller drops them, as it does after MinJobAge."""
    cluster.add_lines("slurm.conf", "MinJobAge=2")
    cluster.run("scontrol", "reconfigure")
    wait_for(lambda: set(cluster.states()) == {"PENDING", "RUNNING"}, timeout=120, interval=0.5)
