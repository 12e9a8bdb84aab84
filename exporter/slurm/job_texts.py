"""Where a job writes its output, and what an administrator noted on it. Only commands ask."""

import posixpath
import re
from dataclasses import dataclass, field

from exporter.slurm import request
from exporter.slurm.model import Job
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import expand_hosts

_PLACEHOLDER = re.compile(r"%%|%([0-9]*)([a-zA-Z])")
_NO_TASK = 0xFFFFFFFE  # what %a gives outside an array
_WIDEST_NUMBER = 10


@dataclass(frozen=True)
class JobTexts:
    """`stdout` and `stderr` are as sbatch takes them, such as `out-%j.txt`. Empty is the default.

    `is_guess` says that Slurm no longer has them, so the script may have named other files.
    """

    work_dir: str = field(repr=False)
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    admin_comment: str = field(repr=False)
    is_guess: bool = False

    def paths(self, job: Job) -> dict[str, str]:
        """Of `stderr`, if that has a file of its own, and of `stdout`."""
        if job.is_later_component:  # Slurm has names for it, but writes no such files
            return {}
        stdout, stderr = (
            # Up to 23.11, squeue gives a task of an array the default name of a plain job.
            _expanded(each, job) if each and each != f"{self.work_dir}/slurm-{job.id}.out" else ""
            for each in (self.stdout, self.stderr)
        )
        stdout = stdout or _expanded("slurm-%A_%a.out" if job.array_job_id else "slurm-%j.out", job)
        found = {"stderr": stderr} if stderr not in ("", stdout) else {}
        found["stdout"] = stdout
        paths = {stream: posixpath.join(self.work_dir, name) for stream, name in found.items()}
        return {stream: path for stream, path in paths.items() if posixpath.isabs(path)}


def of_controller(work_dir: str, stdout: str, stderr: str, admin_comment: str) -> JobTexts:
    stdout, stderr, admin_comment = (
        "" if each in values.NO_VALUES else each for each in (stdout, stderr, admin_comment)
    )
    return JobTexts(work_dir, stdout, stderr, admin_comment)


def of_accounting(
    work_dir: str, admin_comment: str, line: str, stdout: str = "", stderr: str = ""
) -> JobTexts:
    """Accounting has the names of the files from Slurm 24.05. Before, the command line may."""
    if stdout:
        return JobTexts(work_dir, stdout, stderr, admin_comment)
    given = request.options(line)
    named = given.get("output", ""), given.get("error", "")
    return JobTexts(work_dir, *named, admin_comment, is_guess=True)


def _expanded(pattern: str, job: Job) -> str:
    """As under "filename pattern" in `man sbatch`."""
    if "\\" in pattern:
        return pattern.replace("\\", "")
    task = int(job.array_task_id) if job.array_task_id.isdecimal() else _NO_TASK
    numbers = {"A": job.array_job_id or job.id, "a": task, "b": task % 10, "j": job.id, "J": job.id}
    numbers |= {"n": 0, "t": 0, "r": job.restarts or 0}
    texts = {"s": "batch", "u": job.user, "x": job.name}

    def value(found: re.Match[str]) -> str:
        width, letter = found.groups()
        if letter in numbers:
            return str(numbers[letter]).zfill(min(int(width[:9] or 0), _WIDEST_NUMBER))
        if letter == "N" and job.node_list:
            return expand_hosts(job.node_list)[0]
        return texts.get(letter, found[0]) if letter else "%"

    return _PLACEHOLDER.sub(value, pattern)
