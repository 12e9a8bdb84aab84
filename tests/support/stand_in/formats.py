"""How Slurm prints times and tables."""

import time


def instant(call, epoch, unset="Unknown"):
    if epoch is None:
        return unset
    layout = call.env.get("SLURM_TIME_FORMAT", "%Y-%m-%dT%H:%M:%S")
    return str(epoch) if layout == "%s" else _formatted(layout, epoch)


def _formatted(layout, epoch):
    return time.strftime(layout.replace("%s", str(epoch)), time.gmtime(epoch))


def duration(seconds, short=False):
    """`short` is squeue's form, which leaves out hours that are zero."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}-{hour:02}:{minute:02}:{second:02}"
    if short:
        return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
    return f"{hour:02}:{minute:02}:{second:02}"


def table(call, rows, columns):
    """Parsable output. Names match in any case, the last one wins, and a missing field is empty."""
    asked = call.option("--format", "-o", "format") or columns
    names = [name.partition("%")[0] for name in asked.split(",")]
    delimiter = call.option("--delimiter") or "|"
    lines = [] if call.has("--noheader", "-n") else [names]
    for row in rows:
        values = {name.lower(): value for name, value in row.items()}
        lines.append([str(values.get(name.lower(), "")) for name in names])
    end = f"{delimiter}\n" if "--parsable" in call.arguments else "\n"
    return "".join(delimiter.join(line) + end for line in lines)


def settings(values):
    return "".join(f"{name:<23} = {value}\n" for name, value in values.items())
