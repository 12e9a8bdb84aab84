from tests.lab.exporter import once


def test_a_user_without_usage_has_only_a_factor(slurm):
    got = once("--collect=share", env=slurm.env)

    def names(**labels):
        return [name for name in got.series if got.select(name, **labels)]

    assert names(user="user0") == ["slurm_share_factor"]
    assert len(names(user="user1")) == 7
    assert "slurm_share_assigned" in names(account="account0", user="")
