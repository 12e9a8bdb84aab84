import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.errors import SettingsError
from exporter.settings import loading
from tests.lab import exporter

CLEAN = """\
refresh:
  min-interval: 1m30s
slurm:
  max-jobs: 7
  user: "0123"
  publish-private: true
web:
  listen-address: "[::1]:9"
"""


def load(tmp_path, text, environment=None, flags=None):
    (tmp_path / "config.yml").write_bytes(text.encode(errors="replace"))
    return loading.load(tmp_path / "config.yml", environment or {}, flags or {})


def test_flags_override_variables_and_those_the_file(tmp_path):
    variable = {"HPC_EXPORTER_SLURM_MAX_JOBS": "8"}
    assert load(tmp_path, CLEAN).slurm.max_jobs == 7
    assert load(tmp_path, CLEAN, variable).slurm.max_jobs == 8
    settings = load(tmp_path, CLEAN, variable, {"slurm.max-jobs": "9"})
    assert (settings.slurm.max_jobs, settings.slurm.user) == (9, "0123")
    assert settings.refresh.min_interval == 90
    assert settings.web.listen_address.host == "::1"


def test_the_default_address_is_loopback():
    assert str(loading.load(None, {}, {}).web.listen_address) == "127.0.0.1:9341"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\n\n"),
        "# Exporter settings\n---\n" + CLEAN,
        CLEAN.replace(": ", ":\u00a0"),
        CLEAN.replace("max-jobs", "Max_Jobs").replace("true", "Yes").replace('"0123"', "0123"),
        CLEAN.replace("slurm:\n  max-jobs", "slurm.max-jobs").replace("  user", "slurm:\n  user"),
    ],
    ids=["crlf", "bom", "blank", "comment", "no-break space", "case", "dotted"],
)
def test_as_people_save_it(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slurm:\n  max-job: 3\n", "line 2: 'max-job' is not a supported setting; did you mean"),
        ("slurm:\n  max-jobs: 3\n  max-jobs: 4\n", "max-jobs is set twice"),
        ("slurm:\n  max-jobs: -1\n", "slurm.max-jobs"),
        ("slurm:\n  max-jobs: [1]\n", "expected one value"),
        ("slurm: 3\n", "expected 'name: value' lines"),
        ("demo true\nlog:\n  level: info\n", "line 1: expected 'name: value'"),
        ("max-jobs 100\n" + CLEAN, "line 1: expected 'name: value'"),
        ("Exporter settings\n\n" + CLEAN, "line 1: expected 'name: value'"),
        ("slurm:\n  max-jobs 3\n  user: a\n", "line 2: expected 'name: value'"),
        ("slurm:\n  user: a\n  max-jobs 3\n\ndemo: no\n", "line 3: expected 'name: value'"),
        ("slurm:\n  user: a\n    max-jobs: 3\n", "line 3: mapping values"),
        ("slurm:\nmax-jobs: 3\n", "line 2: 'max-jobs' must be indented under 'slurm:'"),
        ("slurm:\n\tmax-jobs: 3\n", "line 2: this line has a tab"),
        (f"```yaml\n{CLEAN}```\n", "line 1: a backtick is Markdown"),
        ("refresh:\n  timeout: 0s\n", "above 0s"),
        ("refresh:\n  timeout: soon\n", "not a duration"),
        ("web:\n  listen-address: 9341\n", "not HOST:PORT"),
        ("demo: \0\n", "UTF-8"),
        ("demo: " + "[" * 5000, "nested deeper"),
        ("demo: &a [1]\nlog: [" + "*a," * 2000 + "]", "aliases"),
        ("#" * (2 << 20), "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file(tmp_path, text, cause):
    with pytest.raises(SettingsError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to read"),
        (["--slurm.max-job=1"], "--slurm.max-jobs"),
        (["once", "--slurm.max-jobs=many"], "--slurm.max-jobs"),
        (["--config.file=/no/such.yml"], "missing"),
        (["--slurm.jobs-file=/no/such.txt"], "no such file"),
        (["--slurm.jobs-file=~nobody-here/jobs"], "no such file"),
        (["--slurm.command-folder=/no/such"], "squeue is not found"),
        (["--demo", "--workqueue.project=("], "not a regular expression"),
        (["--demo", "--workqueue.project=a{99999999999}"], "not a regular expression"),
        (["--demo", "--slurm.max-jobs=\udcff"], "--slurm.max-jobs: a value is not UTF-8"),
        (["--demo", "--web.listen-address=a..b:1"], "is not HOST:PORT"),
        (["--slurm.rest-url=http://a..b:1"], "--slurm.rest-url takes"),
        ([f"--slurm.token-file=/{'x' * 300}"], "name too long"),
        (["--slurm.conf=/"], "not a regular file"),
        (["--demo", "--slurm.user=a,b"], "one name"),
    ],
)
def test_a_bad_start_gets_one_line(arguments, cause):
    done = exporter.run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_flags_work_on_either_side_of_the_command():
    done = exporter.run("--demo", "once", "--no-slurm")
    assert "workqueue_tasks_waiting" in done.stdout
    assert "slurm_job_info" not in done.stdout


@given(st.integers(0, len(CLEAN)), st.text(":-[]{}&*!|>?#,'\" \nabc1."), st.integers(0, 9))
def test_damaged_yaml_gives_settings_or_a_message(tmp_path_factory, at, text, dropped):
    try:
        settings = load(tmp_path_factory.getbasetemp(), CLEAN[:at] + text + CLEAN[at + dropped :])
    except SettingsError as error:
        assert "config.yml" in str(error)  # noqa: PT017 - either outcome is right
    else:
        assert settings.slurm.max_jobs >= 0
