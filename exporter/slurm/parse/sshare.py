"""The output of `sshare --parsable2 --noheader`."""

import re

from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster_model import Share
from exporter.slurm.parse import records, values

FORMAT = (
    "Account,User,Partition,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS"
)

_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})?|inf")


def parse(text: str, format: str = FORMAT) -> Reading[list[Share]]:
    """`format` names the columns. SourceError if no row has them."""
    columns = format.split(",")
    above: list[tuple[int, str]] = []  # the accounts above this row, with their depths

    def share(line: str) -> Share:
        cells = line.split("|", len(columns))
        if len(cells) != len(columns):
            raise ValueError(f"a row does not have {len(columns)} columns")
        cell = dict.fromkeys(FORMAT.split(","), "") | dict(zip(columns, cells, strict=True))
        account = cell["Account"].lstrip(" ")
        depth = len(cell["Account"]) - len(account)
        parent = ""
        if not cell["User"]:
            while above and above[-1][0] >= depth:
                above.pop()
            parent = above[-1][1] if above and above[-1][0] == depth - 1 else ""
            above.append((depth, account))
        return Share(
            account=label_text(account),
            user=label_text(cell["User"]),
            partition=label_text(cell["Partition"]),
            parent=label_text(parent),
            shares=values.count(cell["RawShares"]),
            normalized_shares=_number(cell["NormShares"]),
            usage=values.size(cell["RawUsage"]),
            normalized_usage=_number(cell["NormUsage"]),
            effective_usage=_number(cell["EffectvUsage"]),
            factor=_number(cell["FairShare"]),
            level_factor=_number(cell["LevelFS"]),
        )

    return records.read_each(filter(str.strip, text.split("\n")), share)


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None
