from tests.lab.exporter import run


def test_edited_assets_are_not_overwritten_unasked(tmp_path):
    assert [run("write-assets", tmp_path).returncode for _ in range(2)] == [0, 0]
    (edited := tmp_path / "rules" / "jobs.yml").write_text("mine")
    refusal = run("write-assets", tmp_path)
    assert (refusal.returncode, edited.read_text()) == (2, "mine")
    assert "jobs.yml differs" in refusal.stderr
    assert run("write-assets", "--overwrite", tmp_path).returncode == 0
    assert "groups:" in edited.read_text()
    assert "cannot write to" in run("write-assets", edited).stderr
