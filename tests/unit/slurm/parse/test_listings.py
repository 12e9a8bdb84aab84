"""sdiag, sshare, limits, licences and reservations, in forms that the lab does not print."""

import pytest

from exporter.core.errors import SourceError
from exporter.slurm.collectors import license, reservation, scheduler, share
from exporter.slurm.parse import cluster, controller
from exporter.slurm.settings import SlurmSettings
from tests.support.slurm import exposed, text

SDIAG = text("sdiag")


def _statistics(output):
    return exposed(scheduler.build(controller.parse_statistics(output).value, SlurmSettings()))


def test_sdiag_lines_without_a_colon_and_new_sections_are_ignored():
    odd = SDIAG.replace("\tMax cycle:", "\tno colon here\n\t: 5\n\tMax cycle:")
    odd += "\nPending RPCs\n\t 1: REQUEST_PING  c[1-4]\n\nNew section\n\tLast cycle: 999\n"
    assert controller.parse_statistics(odd) == controller.parse_statistics(SDIAG)


def test_sdiag_during_backfill_with_a_long_user_and_queued_requests():
    warning = "Backfilling stats (WARNING: data obtained in the middle of backfilling execution.)"
    got = _statistics(
        SDIAG.replace("Backfilling stats", warning)
        .replace("user10          (", "a very(long) user name(")
        .replace("total_time:1511", "total_time:1511         queued:0      dropped:7")
        .replace("No pending RPCs", f"{'REQUEST_TERMINATE_JOB':40}( 6011) count:12    ")
    )
    assert got.value("slurm_controller_backfill_active") == 1
    assert got.value("slurm_controller_last_cycle_seconds", scheduler="backfill") == 0.069433
    assert got.value("slurm_controller_last_cycle_seconds", scheduler="main") == 0.000036
    assert got.value("slurm_controller_user_requests_total", user="a very(long) user name") == 4
    seconds = got.value("slurm_controller_request_seconds_total", type="REQUEST_PARTITION_INFO")
    assert seconds == 0.001511
    assert got.value("slurm_controller_outgoing_requests", type="REQUEST_TERMINATE_JOB") == 12


def test_two_senders_of_one_name_are_summed():
    got = _statistics(SDIAG.replace("user10 ", "nobody ").replace("user2 ", "nobody "))
    assert got.value("slurm_controller_user_requests_total", user="nobody") == 7


@pytest.mark.parametrize(
    "parse",
    [
        controller.parse_statistics,
        cluster.shares,
        cluster.limits,
        cluster.partitions,
        cluster.licenses,
    ],
)
def test_other_output_is_a_failure_not_an_empty_listing(parse):
    with pytest.raises(SourceError):
        parse("Welcome to the cluster\n")


def test_shares_that_slurm_never_worked_out_are_absent():
    rows = (
        "root||||0.000000|0||0.000000||\n a|ann||1|0.000000|0|0.000000|0.000000|0.000000|0.000000"
    )
    assert share.build(cluster.shares(rows).value, SlurmSettings()).count == 0


def test_an_associations_comment_sets_no_limit():
    output = text("limits")
    assert cluster.limits(
        output.replace("Comment=(null)", "Comment=x GrpJobs=1(1)")
    ) == cluster.limits(output)


def test_each_part_of_a_hierarchical_resource_has_its_own_series():
    part = (
        "LicenseName=power\n    Total={} Used=1 Free=9 Reserved=0 Remote=no\n    Nodes={} Mode=1\n"
    )
    parsed = cluster.licenses(part.format(10, "c[1-2]") + part.format(50, "c[1-8]")).value
    got = exposed(license.build(parsed))
    assert got.value("slurm_licenses_capacity", nodes="c[1-2]") == 10
    assert got.value("slurm_licenses_capacity", nodes="c[1-8]") == 50


@pytest.mark.parametrize("hosts", ["c[1-20001]", "c[1-999999][1-999999]"])
def test_a_reservation_past_the_cap_keeps_all_but_its_nodes(hosts):
    output = text("reservations")
    large = output.replace("=maint", "=large").replace("Nodes=c5", f"Nodes={hosts}")
    got = exposed(reservation.build(cluster.reservations(large + output).value))
    assert got.labels("slurm_reserved_node_info", "reservation") == ["maint"]
    assert got.value("slurm_reserved_cores", reservation="large") == 128
    assert got.value("hpc_exporter_omitted") == 1
