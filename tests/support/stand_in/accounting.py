"""What sacct, sstat, sacctmgr and sshare print."""

import calendar
import time

from tests.support.stand_in.calls import Reply
from tests.support.stand_in.formats import duration, instant, settings, table
from tests.support.stand_in.records import UNFINISHED

_STATES = {
    "BF": "BOOT_FAIL",
    "CA": "CANCELLED",
    "CD": "COMPLETED",
    "DL": "DEADLINE",
    "F": "FAILED",
    "NF": "NODE_FAIL",
    "OOM": "OUT_OF_MEMORY",
    "PD": "PENDING",
    "PR": "PREEMPTED",
    "R": "RUNNING",
    "RQ": "REQUEUED",
    "RS": "RESIZING",
    "RV": "REVOKED",
    "TO": "TIMEOUT",
}


def sacct(slurm, call):
    unfinished = [job for job in list(slurm.jobs.values()) if job.state in UNFINISHED]
    runs = slurm.visible(call, [*slurm.accounting, *unfinished], slurm.database_config)
    if users := call.option("--user", "-u"):
        runs = [run for run in runs if {run.user, str(run.uid)} & set(users.split(","))]
    if selectors := call.option("--jobs", "-j"):
        wanted = set(selectors.split(","))
        runs = [run for run in runs if wanted & run.selectors]
    begin = _epoch(call.option("--starttime", "-S"), 0)
    end = _epoch(call.option("--endtime", "-E"), call.time)
    asked = call.option("--state", "-s")
    states = {_STATES.get(each, each) for each in asked.upper().split(",")} if asked else None
    runs = [run for run in runs if _is_in_window(run, begin, end, states)]
    if not call.has("--duplicates", "-D"):
        runs = {run.id: run for run in runs}.values()
    rows = []
    for run in sorted(runs, key=lambda run: run.id):
        has_steps = not call.has("--allocations", "-X")
        rows.append(own := _run_row(run, call, has_steps))
        if has_steps:
            rows.extend(_accounted_step(own, run, step) for step in run.steps)
    return table(call, rows, "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode")


def _epoch(text, default):
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S")) if text else default


def _is_in_window(run, begin, end, states):
    """With final states, the run must end in the window. Otherwise it must overlap it."""
    if "RUNNING" in (states or ()) and run.start and run.start <= end and (run.end or end) >= begin:
        return True
    if states is not None and run.state.split()[0] not in states:
        return False
    if states is not None and run.end:
        return begin <= run.end <= end
    return (run.eligible or run.submit) <= end and (run.end or end) >= begin


def _run_row(run, call, has_steps):
    elapsed = run.elapsed(call.time)
    cpu_seconds = sum(step.cpu_seconds for step in run.steps) if has_steps and run.end else 0
    return {
        "JobIDRaw": run.id,
        "JobID": run.full_id,
        "JobName": run.name,
        "State": run.state,
        "Reason": run.reason,
        "User": run.user,
        "UID": run.uid,
        "Account": run.account,
        "Partition": run.partition,
        "QOS": run.qos,
        "Comment": run.comment or "",
        "Submit": instant(call, run.submit),
        "Eligible": instant(call, run.eligible),
        "Start": instant(call, run.start, "None" if run.end else "Unknown"),
        "End": instant(call, run.end),
        "Elapsed": duration(elapsed),
        "ElapsedRaw": elapsed,
        "Timelimit": duration(run.time_limit),
        "TimelimitRaw": run.time_limit // 60,
        "NodeList": run.nodes if run.start else "None assigned",
        "NNodes": run.node_count,
        "AllocCPUS": run.cpus if run.start else 0,
        "ReqTRES": run.resources,
        "AllocTRES": run.resources if run.start else "",
        "TotalCPU": duration(cpu_seconds),
        "ExitCode": run.exit_code,
        "Restarts": run.restarts,
    } | run.fields


def _accounted_step(own, run, step):
    names = {"JobIDRaw": f"{run.id}.{step.name}", "JobID": f"{run.full_id}.{step.name}"}
    blank = dict.fromkeys(("User", "UID", "Partition", "QOS", "Timelimit", "ReqTRES"), "")
    return own | names | blank | {"JobName": step.name} | (_usage(step) if run.end else {})


def _usage(step):
    cpu = duration(step.cpu_seconds)
    taken = f"cpu={cpu},energy=0,fs/disk=0,mem={step.memory},pages=0,vmem={step.memory}"
    taken += f",{step.more_usage}" if step.more_usage else ""
    return {
        "NTasks": step.tasks,
        "TotalCPU": cpu,
        "AveCPU": duration(step.cpu_seconds // step.tasks),
        "AveCPUFreq": "2500K",
        "AveRSS": step.memory // step.tasks,
        "MaxRSS": step.memory // step.tasks,
        "MaxVMSize": step.memory // step.tasks,
        "TRESUsageInTot": taken,
        "TRESUsageInMax": taken,
        "TRESUsageOutTot": "energy=0,fs/disk=0",
    } | step.fields


def sstat(slurm, call):
    """`ID` brings the steps of the whole array whose id it is, and `ID.STEP` only that step."""
    rows, errors = [], ""
    for selector in call.option("--jobs", "-j").split(","):
        job_id, _, name = selector.partition(".")
        for job in list(slurm.jobs.values()):
            is_named = job_id in (str(job.id), job.full_id) if name else job_id in job.selectors
            if not is_named or job.state != "RUNNING":
                continue
            if slurm.caller(call) not in ("root", "slurm", job.user):
                errors = "sstat: error: slurm_job_step_stat: Invalid user id\n"
                continue
            steps = [step for step in job.steps if name in ("", step.name)]
            rows.extend({"JobID": f"{job.id}.{step.name}"} | _usage(step) for step in steps)
    return Reply(table(call, rows, "JobID,MaxRSS,AveCPU"), errors)


def sacctmgr(slurm, call):
    _, kind, *_ = call.words
    if kind == "user" and "user" not in slurm.tables:
        level = "Operator" if call.option("name") in slurm.operators else "None"
        return f"{level}|\n"
    if kind == "qos" and "qo" not in slurm.tables:
        return "normal||1.000000|\n"
    if not kind.lower().startswith("conf"):
        return table(call, slurm.tables[kind.lower().removesuffix("s")], "")
    own = {name: slurm.config[name] for name in ("PrivateData", "SLURM_VERSION")}
    # From 26.05 the second part repeats the client's PrivateData.
    database = slurm.database_config | (own if own["SLURM_VERSION"] >= "26" else {})
    first = f"Configuration data as of now\n{settings(own)}"
    return f"{first}\nSlurmDBD configuration:\n{settings(database)}"


def sshare(slurm, call):
    return table(call, slurm.tables["share"], "Account,User,RawShares,NormShares,RawUsage")
