"""What a report says of its filter: which it is, and why it may have found less than was meant."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from exporter.core import words
from exporter.reports import cells
from exporter.slurm.cluster import Share
from exporter.slurm.past import Filter

Parents = Mapping[str, str]  # the account above each account; "" for those below `root`

_MOST_NAMED = 20


def described(only: Filter) -> Iterator[str]:
    for phrase, values in (
        ("of", only.users),
        ("in the account", only.accounts),
        ("in the partition", only.partitions),
        ("on", only.nodes),
        ("named", [name for name in only.names if "," in name] or only.names),
        ("in the state", only.states),
    ):
        if values:
            yield f"{phrase} {cells.shortened(words.some(values))}"


def parents_of(shares: Iterable[Share]) -> Parents:
    accounts = (each for each in shares if each.parent and not each.user)
    return {each.account: "" if each.parent == "root" else each.parent for each in accounts}


def path_to(account: str, parents: Parents) -> tuple[str, ...]:
    """From the top of the tree down to the account."""
    path = [account]
    while (above := parents.get(path[0])) and above not in path:
        path.insert(0, above)
    return tuple(path)


def with_those_below(accounts: Sequence[str], parents: Parents) -> tuple[str, ...]:
    wanted = set(map(str.lower, accounts))
    below = (name for name in parents if wanted & set(map(str.lower, path_to(name, parents))))
    return tuple(dict.fromkeys((*map(str.lower, accounts), *below)))


def about_those_below(only: Filter, parents: Parents) -> str:
    """sacct's filter takes no account below the named one, and a college seldom has own jobs."""
    every = with_those_below(only.accounts, parents)
    if len(every) == len(set(map(str.lower, only.accounts))):
        return ""
    if len(every) > _MOST_NAMED:
        return "The accounts below it are left out. `hpc-exporter usage --account` lists them."
    return f"To include the accounts below it, use `--account {','.join(every)}`."


def about_unknown_names(
    only: Filter, parents: Parents, partitions: Iterable[str] = (), nodes: Iterable[str] = ()
) -> str:
    """For a filter that found nothing. A kind of which Slurm has shown no name is not judged."""
    for kind, typed, shown in (
        ("account", only.accounts, parents and [*parents, "root"]),
        ("partition", only.partitions, partitions),
        ("node", only.nodes, nodes),
    ):
        fold = str if kind == "node" else str.lower
        known = set(map(fold, shown))
        if known and (unknown := [name for name in typed if fold(name) not in known]):
            names = cells.shortened(words.some(unknown))
            return f"Check the spelling: Slurm shows no {kind} {names} today."
    if any("*" in name for name in only.names):
        return "Write the whole name. A * does not stand for other letters."
    return ""
