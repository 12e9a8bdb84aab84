"""A server's counters across restarts, faults of its state folder, and steps of the clock."""

import os
import signal

import pytest

from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.unit.slurm.ledger.test_served import ENDED, FLAGS, HELD, PATH, by_state, later

GPU_SECONDS = "slurm_allocated_gpu_seconds_total"


def stop(exporter):
    exporter.signal(signal.SIGTERM)
    assert exporter.wait(30) == 0


def warnings(exporter):
    return [line for line in exporter.log.splitlines() if " WARNING " in line]


def run_jobs(slurm):
    """Two jobs of 10 CPU seconds each. Only accounting will know of the first."""
    for is_listed in (False, True):
        job = slurm.add_job()
        slurm.clock.advance(10)
        slurm.end_job(job, end=job.start + 10)
        if not is_listed:
            slurm.purge()


def settled(slurm, exporter, runs):
    def scrape():
        got = later(slurm, exporter)
        return got.total(ENDED) >= runs and got

    wait_for(scrape, 30)
    return later(slurm, exporter)


def test_the_state_is_kept_by_default_and_for_each_cluster(slurm, tmp_path):
    env = slurm.env | {"HOME": tmp_path}
    for cluster, counts in (("lab1", {}), ("lab2", {}), ("lab1", {"completed": 4})):
        slurm.config["ClusterName"] = cluster
        with Exporter(*FLAGS, env=env) as exporter:
            assert by_state(settled(slurm, exporter, sum(counts.values()))) == counts
            stop(exporter)
            assert warnings(exporter) == []
        run_jobs(slurm)
        slurm.clock.advance(5)
    files = (tmp_path / ".local/state/hpc-exporter").glob("*.gz")
    assert sorted(each.name for each in files) == ["ledger@lab1.json.gz", "ledger@lab2.json.gz"]


def test_the_demo_stores_nothing(tmp_path):
    with Exporter("--demo", env={"HOME": tmp_path}) as exporter:
        assert exporter.scrape().select(ENDED)
        stop(exporter)
    assert list(tmp_path.iterdir()) == []


def test_another_clusters_file_is_refused_and_left_alone(slurm, tmp_path):
    flags = (*FLAGS, f"--state.directory={tmp_path}")
    job = slurm.add_job(user="user7")
    with Exporter(*flags, "--slurm.new-counter-hold=1h", env=slurm.env) as first:
        later(slurm, first)
        stop(first)
    stored = (tmp_path / "ledger.json.gz").read_bytes()
    del slurm.jobs[job.id]
    slurm.config["ClusterName"] = "lab2"
    with Exporter(*flags, env=slurm.env) as second:
        slurm.add_job()
        assert later(slurm, second).labels(HELD, "user") == ["user1"]
        stop(second)
        (line,) = warnings(second)
    assert "belongs to the cluster 'lab1', not 'lab2'" in line
    assert (tmp_path / "ledger.json.gz").read_bytes() == stored


@pytest.mark.parametrize("fault", ["is not a regular file", "cannot be locked"])
def test_a_bad_default_folder_costs_one_line(slurm, tmp_path, fault):
    folder = tmp_path / "hpc-exporter"
    if fault == "cannot be locked":
        folder.touch()
    else:
        folder.mkdir()
        os.mkfifo(folder / "ledger@lab1.json.gz")
    with Exporter(*FLAGS, env=slurm.env | {"XDG_STATE_HOME": tmp_path}) as exporter:
        exporter.scrape(PATH)
        run_jobs(slurm)
        assert by_state(settled(slurm, exporter, 2)) == {"completed": 2}
        stop(exporter)
        (line,) = warnings(exporter)
    assert fault in line


def test_a_default_folder_that_is_in_use_holds_nothing_up(slurm, tmp_path):
    env = slurm.env | {"HOME": tmp_path}
    slurm.add_job()
    with Exporter(*FLAGS, env=env) as first, Exporter(*FLAGS, env=env) as second:
        assert first.scrape_until(lambda got: got.select(ENDED), PATH)
        assert second.scrape_until(lambda got: got.select(ENDED), PATH, timeout=30)
        (line,) = warnings(second)
    assert "in use by another exporter" in line


def test_in_a_rollout_the_new_process_continues_from_the_old(slurm, tmp_path):
    flags = (*FLAGS, f"--state.directory={tmp_path}")
    with Exporter(*flags, env=slurm.env) as old:
        slurm.add_job("PENDING")
        settled(slurm, old, 0)
        with Exporter(*flags, env=slurm.env) as new:
            run_jobs(slurm)
            assert by_state(settled(slurm, old, 2)) == {"completed": 2}
            waiting = new.scrape(PATH)
            assert waiting.select("slurm_queue_jobs")
            assert not waiting.select(ENDED)
            run_jobs(slurm)
            stop(old)
            new.scrape_until(lambda got: got.select(ENDED), PATH)
            assert by_state(settled(slurm, new, 2)) == {"completed": 2}


@pytest.mark.parametrize(
    "errors",
    [
        (0, 3600, 3600, 0, 0),
        (0, -3600, -3600, 0, 0),
        (0, 10**8, 10**8, 10**8, 10**8),
        (3600, 3600, 3600, 3600, 0),
        (-3600, -3600, 0, 0, 0),
    ],
    ids=["ahead", "behind", "ahead for good", "started ahead", "started behind"],
)
def test_a_step_of_the_clock_loses_no_run_and_adds_no_hours(slurm, errors):
    slurm.clock.set_host_error(errors[0])
    with Exporter(*FLAGS, env=slurm.env) as exporter:
        later(slurm, exporter, 5)
        long = slurm.add_job(user="user2", tres="cpu=1,mem=1000M,node=1,gres/gpu=2")
        for error in errors:
            slurm.clock.set_host_error(error)
            run_jobs(slurm)
            later(slurm, exporter, 200)
        slurm.end_job(long)
        got = settled(slurm, exporter, 11)
        (line,) = warnings(exporter)
    assert ("ahead of slurmctld" if errors[0] > 0 else "clock was set") in line
    assert by_state(got) == {"completed": 11}
    assert got.total(HELD, user="user1") == 100
    assert got.total(GPU_SECONDS) == 2 * (long.end - long.start)


@pytest.mark.parametrize("with_host", [False, True], ids=["alone", "with the host"])
@pytest.mark.parametrize("restarts_after", [None, 5, 7], ids=["one life", "at the step", "later"])
@pytest.mark.parametrize("comes_back", [False, True])
def test_a_step_back_of_slurmctlds_clock_loses_no_run_and_repeats_none(
    slurm, tmp_path, with_host, restarts_after, comes_back
):
    """By the step, the ledger has forgotten most runs of the time that is repeated."""
    errors = [0] * 5 + [-1800] * 3 + [0 if comes_back else -1800] * 4
    ended = held = 0
    for life in filter(None, (errors[:restarts_after], errors[restarts_after or 99 :])):
        slurm.clock.set_slurm_error(life[0])
        slurm.clock.set_host_error(life[0] * with_host)
        with Exporter(*FLAGS, f"--state.directory={tmp_path}", env=slurm.env) as exporter:
            later(slurm, exporter, 5)
            for error in life:
                waiting = slurm.add_job("PENDING")
                later(slurm, exporter, 15)
                slurm.clock.set_slurm_error(error)
                slurm.clock.set_host_error(error * with_host)
                slurm.start_job(waiting)
                slurm.end_job(waiting, end=waiting.start + 10)
                run_jobs(slurm)
                for _ in range(2):
                    later(slurm, exporter, 200)
            got = settled(slurm, exporter, 3 * len(life))
            ended, held = ended + got.total(ENDED), held + got.total(HELD)
            stop(exporter)
    assert (ended, held) == (3 * len(errors), 30 * len(errors))


def test_a_restart_with_a_clock_that_is_ahead_adds_no_hours(slurm, tmp_path):
    flags = (*FLAGS, f"--state.directory={tmp_path}")
    job, held = slurm.add_job(), 0
    for error in (0, 3600):
        slurm.clock.set_host_error(error)
        with Exporter(*flags, env=slurm.env) as exporter:
            later(slurm, exporter, 5)
            held += later(slurm, exporter, 200).total(HELD)
            stop(exporter)
            assert ("seconds ahead of slurmctld" in exporter.log) == bool(error)
    assert 390 < held <= slurm.clock.now() - job.start


@pytest.mark.parametrize(
    "lives",
    [((0, 3600), (0,)), ((0,), (3600, 3600), (0,)), ((0,), (-3600, -3600), (0,))],
    ids=["stopped while ahead", "one life ahead", "one life behind"],
)
def test_a_wrong_clock_across_restarts(slurm, tmp_path, lives):
    counted = expected = 0
    for errors in lives:
        slurm.clock.set_host_error(errors[0])
        with Exporter(*FLAGS, f"--state.directory={tmp_path}", env=slurm.env) as exporter:
            later(slurm, exporter, 5)
            for error in errors * 2:
                slurm.clock.set_host_error(error)
                run_jobs(slurm)
                expected += 2
                got = later(slurm, exporter, 400)
            if errors is lives[-1]:
                got = settled(slurm, exporter, expected - counted)
            counted += got.total(ENDED)
            stop(exporter)
    assert counted == expected


def test_counting_begins_although_slurm_never_tells_its_name(slurm, tmp_path):
    slurm.fail("scontrol config")
    slurm.add_job()
    with Exporter(*FLAGS, env=slurm.env | {"HOME": tmp_path}) as exporter:
        assert not exporter.scrape(PATH).select(HELD)
        assert later(slurm, exporter, 121).total(HELD) > 100
        stop(exporter)
        assert "does not tell its ClusterName" in exporter.log
    assert list(tmp_path.iterdir()) == []
