import pytest

from exporter.slurm.config import memory_kinds
from tests.lab import exporter
from tests.support.stand_in import Reply

WITH, WITHOUT, MAYBE = "with_cache", "without_cache", "maybe_with_cache"


@pytest.mark.parametrize(
    ("version", "plugin", "parameters", "cgroups", "used", "peak"),
    [
        ("26.05.3", "linux", "(null)", "cgroup/v2", "resident", "resident"),
        ("22.05.8", "linux", "UsePss,OverMemoryKill", "", "proportional", "proportional"),
        ("24.11.5", "linux", "NoShared", "", "unshared", "unshared"),
        ("23.02.8", "cgroup", "", "autodetect", WITHOUT, WITHOUT),
        ("23.11.0", "cgroup", "UsePss", "cgroup/v2", WITH, WITH),
        ("24.05.8", "cgroup", "", "cgroup/v1", WITHOUT, WITHOUT),
        ("24.05.8", "cgroup", "", "autodetect", MAYBE, MAYBE),
        ("24.11.0", "cgroup", "", "cgroup/v1", WITHOUT, WITH),
        ("24.11.0", "cgroup", "", "(null)", MAYBE, WITH),
        ("25.05.3", "cgroup", "no_file_cache", "cgroup/v2", WITH, WITH),
        ("25.11.0", "cgroup", "No_File_Cache", "cgroup/v2", WITHOUT, WITHOUT),
        ("26.05.3", "cgroup", "no_file_cache", "cgroup/v1", WITHOUT, WITH),
        ("26.05.3", "cgroup", "no_file_cache", "", WITHOUT, MAYBE),
        ("", "cgroup", "", "cgroup/v2", "unknown", "unknown"),
    ],
)
def test_the_kind_follows_from_the_site(version, plugin, parameters, cgroups, used, peak):
    kinds = memory_kinds(version, f"jobacct_gather/{plugin}", parameters, cgroups)
    assert (kinds.used, kinds.peak) == (used, peak)


def test_the_kinds_are_published_for_live_and_accounted_figures(slurm):
    slurm.config["JobAcctGatherType"] = "jobacct_gather/cgroup"
    got = exporter.once(env=slurm.env)
    assert got.labels("hpc_exporter_usage_memory_info", "kind", figure="used") == [MAYBE]
    assert got.labels("hpc_exporter_usage_memory_info", "kind", figure="peak") == [WITH]
    assert got.labels("hpc_exporter_accounted_memory_info", "kind") == [WITH]


def test_cgroup_conf_is_read_although_it_comes_after_the_other_settings(slurm):
    def in_two_parts(call):
        yield slurm.usual(call).partition("Slurmctld(primary)")[0]
        call.caller_left(timeout=0.2)
        yield "Cgroup Support Configuration:\nCgroupPlugin            = cgroup/v1\n"
        call.caller_left(timeout=60)  # the ping of a backup controller that hangs

    slurm.config["JobAcctGatherType"] = "jobacct_gather/cgroup"
    slurm.answer("scontrol config", lambda call: Reply(in_two_parts(call)))
    got = exporter.once(env=slurm.env)
    assert got.labels("hpc_exporter_usage_memory_info", "kind", figure="used") == [WITHOUT]


def test_a_site_that_gathers_nothing_has_no_kind(slurm):
    slurm.config["JobAcctGatherType"] = "(null)"
    assert "_memory_info" not in exporter.once(env=slurm.env).text
