"""Sets of jobs to put on a lab cluster."""

import os
from concurrent.futures import ThreadPoolExecutor

from tests.lab.processes import wait_for

FALSE_RECORD = """x

JobId=999999 JobName=ghost
   UserId=ghost(1) GroupId=ghost(1)
   JobState=RUNNING Reason=None
   AllocTRES=cpu=64,mem=1T,node=1,gres/gpu=8
     Nodes=g1 CPU_IDs=0-63 Mem=1 GRES=gpu:a100:4(IDX:0-3)"""

BUSY = """/usr/bin/python3 -c "
memory = bytearray(b'x') * (200 << 20)
while True: pass" """


def submit_awkward(cluster):
    """Submits the jobs that trip exporters up, on 8 fresh nodes, and returns their ids by name.

    Then 9 records run, holding 7 GPUs, 105 jobs wait and 4 have ended. Node c6 is drained.
    """
    ids = {}

    def batch(key, user, options, script="sleep 3000", name=None, more=()):
        arguments = ["-J", name or key, *options.split(), "--wrap", script, *more]
        ids[key] = cluster.submit(*arguments, user=user)

    batch("one-gpu", 1, "-p gpu -w g1 --gres=gpu:a100:1 --mem=1G")
    odd_name = 'two nodes | JobState=FAILED "q" \\ é'
    batch("two-nodes", 2, "-p gpu -N 2 --gres=gpu:2", "srun sleep 3000", odd_name)
    batch("by-gpus", 3, "-p gpu --gpus=2 -c 8 --mem=62500M")
    batch("false", 4, "", "sleep 3000\n# second line", FALSE_RECORD, ["--comment", FALSE_RECORD])
    batch("not-utf8", 5, "-p all -t UNLIMITED", name=os.fsdecode(b"not-utf8-\xff\xfe"))
    batch("het", 6, "-n 1", more=[":", "-n", "2", "-t", "60"])
    batch("throttled", 7, "--array=1-4%2")
    batch("stepped", 8, "--hold --array=1-99:2")
    batch("scattered", 8, "--hold --array=" + ",".join(str(n * n) for n in range(1, 51)))
    batch("two-partitions", 9, "--hold -p cpu,all -N 1-3")
    batch("dependent", 9, f"-d afterok:{ids['two-partitions']}")
    batch("later", 9, "--begin=now+1day -p gpu --gres=gpu:4 -L matlab:2")
    batch("completed", 10, "", "true")
    batch("exit-3", 10, "", "exit 3")
    batch("killed", 10, "", "kill -9 $$")
    batch("cancelled", 10, "--hold")
    cluster.run("scancel", ids["cancelled"])
    drain = ["nodename=c6", "state=drain", "reason=bad DIMM, State=IDLE [ticket 7]"]
    cluster.run("scontrol", "update", *drain)
    settled = ["CANCELLED", "COMPLETED"] + ["FAILED"] * 2 + ["PENDING"] * 6 + ["RUNNING"] * 9
    wait_for(lambda: sorted(cluster.states()) == settled, timeout=120, interval=0.5)
    return ids


def fill(cluster, running, pending, users=400):
    """Adds jobs from many users in 40 accounts. Running ones are allocations with no process."""

    def submit(n):
        user = n * 7919 % users
        where = ["-p", "cpu"] if n % 60 else ["-p", "gpu", "--gres=gpu:a100:1"]
        job = ["-Q", "-J", f"job{n}", "-A", f"account{user % 40}", "-c", 1 + n % 4, *where]
        job += ["-t", 600 + n % 900]
        if n < running:
            cluster.run("salloc", "--no-shell", "--immediate=30", *job, user=user)
        else:
            waits = "--hold" if n % 3 else "--begin=now+30days"
            cluster.run("sbatch", *job, waits, "-o", "/dev/null", "--wrap", "true", user=user)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, range(running)))
        list(pool.map(submit, range(running, running + pending)))


def add_associations(cluster, users):
    """Adds those of `fill`'s accounts and users that the cluster lacks, the users with a limit."""
    for account in range(40):
        names = ",".join(f"user{n}" for n in range(account, users, 40) if n > 10)
        if account > 10:
            cluster.run("sacctmgr", "-i", "add", "account", f"account{account}")
        cluster.run(
            "sacctmgr", "-i", "add", "user", names, f"account=account{account}", "MaxJobs=999"
        )
    wait_for(lambda: names.split(",")[-1] in cluster.run("scontrol", "show", "assoc_mgr"))


def add_shapes(cluster, arrays, wide):
    """Pending arrays of 100 tasks, and running jobs of 1,000 nodes."""
    for n in range(arrays):
        cluster.submit("--hold", f"--array=1-{100 * (1 + n % 3)}:{1 + n % 3}", "--wrap", "true")
    for _ in range(wide):
        cluster.run("salloc", "-Q", "--no-shell", "--immediate=30", "-N", 1000, "-p", "all", user=1)
