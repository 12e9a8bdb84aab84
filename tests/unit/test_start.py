from tests.lab.exporter import run


def test_once_loads_no_web_server():
    done = run("once", "--demo", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "exporter.service" in loaded
    assert loaded.isdisjoint({"aiohttp", "bcrypt", "exporter.assets"})
    assert loaded.isdisjoint({"jinja2", "rich", "exporter.reports"})
