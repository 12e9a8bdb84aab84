"""What slurmrestd shows to an ordinary token, and what it leaves open."""

import json

import pytest

from tests.lab.exporter import Exporter, once
from tests.support.slurm import Replay, recorded_routes


def _old_routes(*, users, running):
    """For the token of user1, which is shown the jobs of `users`."""
    routes = recorded_routes("v0.0.42")
    paths = [f"/slurm/v0.0.42/{name}/" for name in ("ping", "jobs", "diag")]
    ping, jobs, diag = bodies = [json.loads(routes[p].decode(errors="replace")) for p in paths]
    ping["meta"]["client"]["user"] = "user1"
    one = next(job for job in jobs["jobs"] if job["job_id"] == 2)
    jobs["jobs"] = [one | {"job_id": n, "user_name": user} for n, user in enumerate(users, 1)]
    diag["statistics"] |= {"jobs_running": running, "jobs_pending": 0}
    return routes | {p: json.dumps(body).encode() for p, body in zip(paths, bodies, strict=True)}


@pytest.mark.parametrize(
    ("users", "running", "total", "is_partial"),
    [
        (["user1", "user2"], 2, 2, None),
        (["user1"], 9, 0, 1),
        (["user1", "user2"], 9, 0, 1),  # a coordinator sees some other users
        (["user1"], 1, 0, None),  # the controller's count can be from before another job came
    ],
)
def test_totals_are_right_or_absent_before_26_05(users, running, total, is_partial):
    with Replay(_old_routes(users=users, running=running)) as server:
        got = once(server.flag, "--collect=queue")
    assert got.total("slurm_queue_jobs") == total
    assert got.value("hpc_exporter_source_partial", source="slurmrestd-jobs") == is_partial


def test_a_configuration_that_goes_missing_moves_no_counter():
    flags = ("--refresh.min-interval=0s", "--collectors.disable=share")
    with Replay(recorded_routes()) as server, Exporter(server.flag, *flags) as exporter:
        assert "" not in (named := exporter.scrape().labels("slurm_jobs_ended_total", "account"))
        conf = server.routes.pop("/slurm/v0.0.45/conf")
        assert not exporter.scrape().select("slurm_jobs_ended_total")
        server.routes["/slurm/v0.0.45/conf"] = conf
        assert exporter.scrape().labels("slurm_jobs_ended_total", "account") == named != []
