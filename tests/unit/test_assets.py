from tests.lab.exporter import run
from tests.lab.sandbox import REPOSITORY

PACKAGING = REPOSITORY / "packaging"


def test_edited_assets_are_not_overwritten_unasked(tmp_path):
    assert [run("write-assets", tmp_path).returncode for _ in range(2)] == [0, 0]
    (edited := tmp_path / "rules" / "jobs.yml").write_text("mine")
    refusal = run("write-assets", tmp_path)
    assert (refusal.returncode, edited.read_text()) == (2, "mine")
    assert "jobs.yml differs" in refusal.stderr
    assert run("write-assets", "--overwrite", tmp_path).returncode == 0
    assert "groups:" in edited.read_text()
    assert "cannot write to" in run("write-assets", edited).stderr


def test_it_writes_the_examples_and_units_and_nothing_on_a_bad_value(tmp_path):
    config, folder = tmp_path / "site.yml", tmp_path / "out"
    config.write_text("thresholds: {surge_share: 50}")
    refusal = run("write-assets", folder, "--rules.config", config)
    assert (refusal.returncode, folder.exists()) == (2, False)
    assert "surge_share" in refusal.stderr

    config.write_text("scrape_job: slurm")
    assert run("write-assets", folder, "--rules.config", config).returncode == 0
    assert "hpc-exporter" not in (folder / "examples/prometheus.yml").read_text()
    assert (folder / "examples/alertmanager.yml").is_file()
    units = {path.name for kind in ("service", "socket") for path in PACKAGING.glob(f"*.{kind}")}
    assert {path.name for path in folder.glob("systemd/*")} == units != set()


def test_a_site_without_work_queue_gets_none_of_its_rules_and_loses_earlier_ones(tmp_path):
    assert run("write-assets", tmp_path).returncode == 0
    (edited := tmp_path / "rules/workqueue.yml").write_text("mine")
    assert (run("write-assets", tmp_path, "--no-workqueue").returncode, edited.exists()) == (
        2,
        True,
    )
    assert run("write-assets", tmp_path, "--no-workqueue", "--overwrite").returncode == 0
    rules = [path.read_text() for path in tmp_path.glob("rules/*")]
    assert len(rules) == 5
    assert not any("workqueue_" in text for text in rules)
    assert {"workqueue", "pilots"}.isdisjoint(path.stem for path in tmp_path.glob("dashboards/*"))
