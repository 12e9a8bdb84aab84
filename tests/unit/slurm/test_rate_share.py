"""The exporter's part of a user's rate limit."""

import pytest

from exporter.slurm import rate_limit as rate_share
from exporter.slurm.config import RateLimit
from exporter.slurm.parse.controller import rate_limit
from tests.lab.exporter import once
from tests.support.stand_in import Step


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("(null)", None),
        ("rl_refill_rate=9", None),
        ("enable_configless,rl_enable", RateLimit(2, 30)),
        ("RL_ENABLE,rl_refill_rate=50,rl_refill_period=10,rl_bucket_size=80", RateLimit(5, 80)),
    ],
)
def test_the_limit_is_read_with_slurms_defaults(text, limit):
    assert rate_limit(text) == limit


@pytest.mark.parametrize("requests_a_scrape", [6, 9])
def test_readings_and_background_calls_together_take_a_quarter(monkeypatch, requests_a_scrape):
    now = [0.0]
    monkeypatch.setattr(rate_share.time, "monotonic", lambda: now[0])
    share = rate_share.RateShare(requests_a_scrape)
    share.limit = RateLimit(2, 30)
    readings = background = next_reading = 0
    for now[0] in range(3600):
        if now[0] >= next_reading:
            share.spend(requests_a_scrape)
            readings += requests_a_scrape
            next_reading = now[0] + share.shortest_interval()
        while share.try_spend(2):
            background += 2
    assert readings + background <= 3600 * 2 / 4 + 30 / 4 + requests_a_scrape
    assert background > 400


@pytest.mark.parametrize(("account", "calls"), [("user1", range(1, 4)), ("slurm", [12])])
def test_samples_leave_a_users_tokens_alone(slurm, account, calls):
    slurm.account, slurm.config["SlurmctldParameters"] = account, "rl_enable"
    for _ in range(12):
        slurm.add_job(steps=[Step()])
    once("--slurm.user=user1", env=slurm.env)
    assert len(slurm.calls("sstat")) in calls
