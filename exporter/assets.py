"""Writes out the rules, dashboards and example files, as a site has tuned them."""

import json
from pathlib import Path
from typing import Any

from exporter.core.errors import SettingsError
from exporter.rules.files import optional_rules, rules
from exporter.rules.tuning import SCRAPE_JOB, Tuning

# In a checkout this holds links to the files; a wheel holds the files themselves.
SHIPPED = Path(__file__).with_name("shipped")
WORKQUEUE_FILES = ("rules/workqueue.yml", "dashboards/workqueue.json", "dashboards/pilots.json")


def write(folder: Path, tuning: Tuning, *, overwrite: bool, workqueue: bool = True) -> list[Path]:
    """The files written. Without `overwrite`, nothing is written if any file there differs.

    Without `workqueue`, its files from an earlier run are removed, or Prometheus would load them.
    """
    contents = {folder / name: text.encode() for name, text in _files(tuning).items()}
    unwanted = [] if workqueue else [folder / name for name in WORKQUEUE_FILES]
    try:
        for path, content in contents.items():
            if not overwrite and path.exists() and path.read_bytes() != content:
                raise SettingsError(f"{path} differs from the new file: give --overwrite")
        for path in unwanted:
            del contents[path]
            path.unlink(missing_ok=True)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise SettingsError(f"cannot write to {folder}: {error.strerror}") from None
    return list(contents)


def job_variable(scrape_job: str) -> dict[str, Any]:
    """It replaces the dashboards' own variable, which selects every job that has an exporter."""
    return {
        "name": "scrape_job",
        "type": "constant",
        "hide": 2,
        "query": scrape_job,
        "current": {"text": scrape_job, "value": scrape_job},
    }


def _files(tuning: Tuning) -> dict[str, str]:
    job = tuning.scrape_job
    examples = _shipped("examples")
    examples["examples/prometheus.yml"] = _scrape_config(examples["examples/prometheus.yml"], job)
    return {
        **{name: _dashboard(text, job) for name, text in _shipped("dashboards").items()},
        **rules(tuning),
        **optional_rules(tuning, "optional-rules"),
        **examples,
        **_shipped("systemd"),
    }


def _shipped(folder: str) -> dict[str, str]:
    paths = sorted((SHIPPED / folder).iterdir())
    return {f"{folder}/{path.name}": path.read_text(encoding="utf-8") for path in paths}


def _dashboard(text: str, scrape_job: str) -> str:
    if scrape_job == SCRAPE_JOB:
        return text
    board, constant = json.loads(text), job_variable(scrape_job)
    variables = board["templating"]["list"]
    variables[:] = [constant if each["name"] == constant["name"] else each for each in variables]
    return json.dumps(board, indent=1) + "\n"


def _scrape_config(text: str, scrape_job: str) -> str:
    """The example is edited as text, so that its comments stay."""
    return (
        text.replace(f'"{SCRAPE_JOB}', f'"{scrape_job}')
        .replace("- rules/", "- ../rules/")
        .replace("- optional/", "- ../optional-rules/")
    )
