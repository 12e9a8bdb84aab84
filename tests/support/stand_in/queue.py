"""What squeue and scontrol print."""

import re

from tests.support.stand_in.calls import Reply
from tests.support.stand_in.formats import duration, instant, settings

_LINE_STARTS = {
    *("CPUAlloc", "AvailableFeatures", "ActiveFeatures", "Gres", "GresDrain", "GresUsed"),
    *("NodeAddr", "OS", "RealMemory", "State", "Partitions", "BootTime", "LastBusyTime"),
    *("CfgTRES", "AllocTRES", "CurrentWatts", "Reason", "Comment", "Extra"),
}


def squeue(slurm, call):
    if call.has("--steps"):
        jobs = _selected(slurm, call, call.option("--jobs", "-j"))
        return "".join(f"{job.full_id}.{step.name}\n" for job in jobs for step in job.steps)
    layout = call.option("--Format", "-O") or call.env["SQUEUE_FORMAT2"]
    columns = re.findall(r"([^:,]+)(?::(\.?)(\d*)([^,]*))?", layout)
    jobs = _selected(slurm, call, call.option("--jobs", "-j"))
    if users := call.option("--user", "-u"):
        jobs = [job for job in jobs if {job.user, str(job.uid)} & set(users.split(","))]
    states = (call.option("--states", "-t") or "PENDING,RUNNING,COMPLETING").upper().split(",")
    rows = (_squeue_values(job, call) for job in jobs if "ALL" in states or job.state in states)
    return "".join(_squeue_row(columns, values) for values in rows)


def _selected(slurm, call, selectors):
    jobs = slurm.visible(call, list(slurm.jobs.values()), slurm.config)
    if not selectors:
        return jobs
    return [job for job in jobs if job.selectors.intersection(selectors.split(","))]


def _squeue_row(columns, values):
    cells = []
    for name, right, width, suffix in columns:
        text = str(values.get(name.lower(), "N/A"))
        if size := int(width or 0):
            text = text[:size].rjust(size) if right else text[:size].ljust(size)
        cells.append(text + suffix)
    return "".join(cells) + "\n"


def _expected_end(job):
    return job.end or (job.start and job.start + job.time_limit)


def _squeue_values(job, call):
    array_id, tasks = job.array or (job.id, "N/A")
    values = {
        "jobid": job.id,
        "jobarrayid": job.full_id,
        "arrayjobid": array_id,
        "arraytaskid": tasks,
        "state": job.state,
        "reason": job.reason,
        "userid": job.uid,
        "username": job.user,
        "account": job.account,
        "partition": job.partition,
        "qos": job.qos,
        "name": job.name,
        "comment": job.comment or "(null)",
        "nodelist": job.nodes if job.start else "",
        "numnodes": job.node_count,
        "numcpus": job.cpus,
        "numtasks": 1,
        "sockets": "*",
        "tres-alloc": job.resources,
        "tres-per-job": f"gres/gpu:{job.gpus}" if job.gpus else "N/A",
        "submittime": instant(call, job.submit, "N/A"),
        "eligibletime": instant(call, job.eligible, "N/A"),
        "starttime": instant(call, job.start, "N/A"),
        "endtime": instant(call, _expected_end(job), "N/A"),
        "timeused": duration(job.elapsed(call.time), short=True),
        "timelimit": duration(job.time_limit, short=True),
        "restartcnt": job.restarts,
        "prioritylong": job.priority,
        "exit_code": job.exit_code,
    }
    return values | {name.lower(): value for name, value in job.fields.items()}


def scontrol(slurm, call):
    match call.words:
        case ["ping"]:
            return "Slurmctld(primary) at head is UP\n"
        case ["show", "config"]:
            heading = f"Configuration data as of {instant(call, call.time)}\n"
            return f"{heading}{settings(slurm.config)}\nSlurmctld(primary) at head is UP\n"
        case ["show", "node" | "nodes"]:
            return "".join(map(_node_page, list(slurm.nodes.values())))
        case ["show", "job" | "jobs", *selectors]:
            jobs = _selected(slurm, call, ",".join(selectors))
            if selectors and not jobs:
                return Reply("", "slurm_load_jobs error: Invalid job id specified\n", 1)
            return "".join(_job_page(job, call) for job in jobs) or "No jobs in the system\n"
        case ["show", "assoc_mgr", *_] if call.option("flags") == "users":
            return _user_record(slurm, call.option("users") or slurm.account)
        case ["show", kind, *_]:
            return slurm.texts[kind.removesuffix("s")]
    raise NotImplementedError(call.arguments)


def _user_record(slurm, user):
    level = "Operator" if user in slurm.operators else "None"
    return (
        "Current Association Manager state\n\nUser Records\n\n"
        f"UserName={user}(1) DefAccount=account1 DefWckey=(null) AdminLevel={level}\n"
    )


def _node_page(node):
    parts = (
        ("\n   " if name in _LINE_STARTS else " ") + f"{name}={value}"
        for name, value in node.items()
    )
    return "".join(parts).lstrip() + "\n\n"


def _job_page(job, call):
    def at(epoch):
        return instant(call, epoch)

    kin = ""
    if job.array:
        kin = " ArrayJobId={} ArrayTaskId={}".format(*job.array)
    elif job.het:
        kin = " HetJobId={} HetJobOffset={}".format(*job.het)
    gres = f"gpu:a100:{job.gpus}(IDX:0{f'-{job.gpus - 1}' if job.gpus > 1 else ''})"
    cpu_ids = f"0-{job.cpus - 1}" if job.cpus > 1 else "0"
    held = f"Nodes={job.nodes} CPU_IDs={cpu_ids} Mem={job.memory} GRES={gres if job.gpus else ''}"
    allocation = (job.allocation or [held]) if job.state == "RUNNING" else []
    lines = [
        f"JobId={job.id}{kin} JobName={job.name}",
        f"UserId={job.user}({job.uid}) GroupId=lab(30000) MCS_label=N/A",
        f"Priority={job.priority} Nice=0 Account={job.account} QOS={job.qos}",
        f"JobState={job.state} Reason={job.reason.replace(' ', '_')} Dependency=(null)",
        f"Requeue=1 Restarts={job.restarts} BatchFlag=1 Reboot=0 ExitCode={job.exit_code}",
        f"RunTime={duration(job.elapsed(call.time))} TimeLimit={duration(job.time_limit)}",
        f"SubmitTime={at(job.submit)} EligibleTime={at(job.eligible)}",
        f"StartTime={at(job.start)} EndTime={at(_expected_end(job))} Deadline=N/A",
        f"SuspendTime=None SecsPreSuspend=0 LastSchedEval={at(job.submit)} Scheduler=Main",
        f"Partition={job.partition} AllocNode:Sid=head:1",
        "ReqNodeList=(null) ExcNodeList=(null)",
        f"NodeList={job.nodes if job.start else ''}",
        f"NumNodes={job.node_count} NumCPUs={job.cpus} NumTasks=1 CPUs/Task={job.cpus}",
        f"ReqTRES={job.resources}",
        f"AllocTRES={job.resources if job.start else '(null)'}",
        "Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*",
        *(f"  {line}" for line in allocation if call.has("--details", "-d")),
        f"MinCPUsNode={job.cpus} MinMemoryNode={job.memory}M MinTmpDiskNode=0",
        "Features=(null) DelayBoot=00:00:00",
        "Command=(null)",
        "WorkDir=/tmp",
        *([f"Comment={job.comment}"] if job.comment else []),
        "StdOut=/dev/null",
    ]
    page = "\n   ".join(lines)
    for name, value in job.fields.items():
        page = re.sub(rf"(?<=\s{re.escape(name)}=)\S*", str(value).replace("\\", r"\\"), page)
    return page + "\n\n"
