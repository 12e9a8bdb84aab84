"""Output as squeue would print it, for sizes and faults that a lab cluster cannot show."""

import re

_DEFAULTS = {
    "State": "PENDING",
    "Reason": "None",
    "UserId": 1000,
    "Account": "a",
    "Partition": "cpu",
    "QOS": "normal",
    "Name": "job",
    "Comment": "(null)",
    "NodeList": "",
    "tres-alloc": "cpu=1,mem=1000M,node=1,billing=1",
    "SubmitTime": 1700000000,
    "TimeUsed": "0:00",
    "TimeLimit": "1:00:00",
    "RestartCnt": 0,
    "NumTasks": 1,
    "Sockets": "*",
    "PriorityLong": 1,
    "exit_code": "0:0",
}


def squeue_row(field_list, values):
    """One row for the argument of -O. A field that is not given has a plain job's value."""
    values = _DEFAULTS | {"JobArrayId": values["JobId"]} | values
    fields = re.findall(r"([^:,]+):(?:\.(\d+))?([^,]*)", field_list)
    cells = (
        f"{values.get(name, 'N/A'):>{width}}" if width else f"{values.get(name, 'N/A')}{end}"
        for name, width, end in fields
    )
    return "".join(cells) + "\n"
