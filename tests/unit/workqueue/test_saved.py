"""Saved files as people save them, and input that is broken or too large."""

import csv
import io
import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.errors import SourceError
from exporter.workqueue.parse import jx, replies
from exporter.workqueue.parse.replies import parse_catalog, parse_saved, parse_workers
from tests.lab.exporter import COMMAND, environment, once, run
from tests.support.workqueue import HEADERS, REFERENCE, figures, listing, record, sample, series

TABLE = REFERENCE.read_text()
ROWS = re.findall(r"^\| (\w+) \| (.*) \|$", TABLE, re.MULTILINE)
REPLY = sample("7.16.4-catalog-query.json")


def spreadsheet(separator, rows=ROWS):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def joined(pattern):
    return "".join(pattern.format(*row) for row in ROWS)


TABLES = {
    "title": "Port 55125 of our cluster\nName of the run: none\n\n" + TABLE,
    "heading": "| Name | Value |\n|---|---|\n" + TABLE,
    "blank lines": TABLE.replace("\n", "\n\n"),
    "indented": joined("    | {:40} | {}   |  \n"),
    "bold": joined("| **{}** | {} |\n"),
    "no outer bars": joined("{} | {}\n"),
    "copied from the page": joined("{}\t{}\n"),
    "spaces": joined("{}   {}\n"),
    "colons": joined("{}: {}\n"),
    "equals": joined("{} = {}\n"),
    "csv": spreadsheet(","),
    "semicolons": spreadsheet(";"),
    "tabs, quoted": spreadsheet("\t"),
    "quoted with spaces": spreadsheet("|", [("", f" {k} ", f" {v} ", "") for k, v in ROWS]),
    "colours": joined("| \x1b[01;31m\x1b[K{}\x1b[m\x1b[K | {} |\n"),
    "names in words": "".join(f"| {k.replace('_', ' ').title()} | {v} |\n" for k, v in ROWS),
    "a column of notes": joined("| {} | {} | checked |\n"),
    "notes in csv": spreadsheet(",", [(*row, "checked") for row in ROWS]),
    "empty columns": spreadsheet(",", [("", *row, "", "") for row in ROWS]),
    "capitals": "".join(f"| {name.upper()} | {value} |\n" for name, value in ROWS),
    "thousands": TABLE.replace("290605 |", "290,605 |"),
    "sorted": "".join(f"| {name} | {value} |\n" for name, value in sorted(ROWS)),
    "page saved by a browser": joined('<tr><td align="left"><b>{}</b>\n</td><td>{}\n</td></tr>'),
    "twice": TABLE + "\n" + TABLE,
}
REPLIES = {
    "title": "catalog, Tuesday [morning]\n$ curl localhost:9097/query.json\n" + REPLY,
    "headers": HEADERS + REPLY,
    "blank lines": REPLY.replace("\n", "\n\n"),
    "indented": json.dumps(json.loads(REPLY), indent=2),
    "indentation lost": json.dumps(json.loads(REPLY), indent=0),
    "one line": json.dumps(json.loads(REPLY)),
    "sorted keys": json.dumps(json.loads(REPLY), sort_keys=True),
    "json lines": "\n".join(map(json.dumps, json.loads(REPLY))),
    "code fence": f"```json\n{REPLY}```\n",
    "numbers as text": re.sub(r":(-?\d+)([,}])", r':"\1"\2', REPLY),
    "numbers with a point": re.sub(r":(-?\d+)([,}])", r":\1.0\2", REPLY),
    "a property named as a number": REPLY.replace('"priority"', '"priority":"high","priority"'),
    "appended": REPLY + REPLY,
    "comma at the end": REPLY.replace("}\n]", "},\n]"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_as_the_clean_one(name):
    assert figures(series(TABLES[name])) == figures(series(TABLE))


@pytest.mark.parametrize(
    "name", ["title", "copied from the page", "csv", "no outer bars", "page saved by a browser"]
)
def test_no_part_of_a_table_passes_for_the_whole(name):
    text = TABLES[name].rstrip()
    whole = parse_saved(text, 0).value[0].managers[0]
    for length in range(text.index("wq_master") - 20, len(text), 7):
        try:
            managers = parse_saved(text[:length], 0).value[0].managers
        except SourceError:
            continue
        assert [each.numbers for each in managers] == [whole.numbers], text[:length][-40:]


def test_an_excerpt_of_a_table_is_read():
    rows = [(k, v) for k, v in ROWS if k in ("type", "port", "tasks_waiting", "capacity_tasks")]
    assert series(spreadsheet(",", rows)).value("workqueue_tasks_waiting") == 91


@pytest.mark.parametrize(
    ("flag", "path"),
    [("--workqueue.file", REFERENCE), ("--slurm.jobs-file", REFERENCE.with_name("job-page.txt"))],
)
def test_a_saved_file_is_read_alone_although_the_variables_name_a_catalog(flag, path):
    got = once(flag, path, env={"CATALOG_HOST": "127.0.0.1:9"})
    (source,) = got.labels("hpc_exporter_source_up", "source")
    assert str(path) in source


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_reads_as_the_clean_one(name):
    assert figures(series(REPLIES[name])) == figures(series(REPLY))
    assert parse_saved(REPLIES[name], 0).skipped == 0


@pytest.mark.parametrize("text", [TABLE, REPLY], ids=["table", "reply"])
def test_a_file_saved_on_windows(tmp_path, text):
    (path := tmp_path / "saved.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert figures(once("--workqueue.file", path)) == figures(series(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither a reply in JSON nor"),
        ("Dear all,\nthe queue is slow.\n", "neither a reply in JSON nor"),
        (TABLE.encode("utf-16").decode(errors="replace"), "save it as UTF-8"),
        (TABLE.replace("165076416094", "1.65076E+11"), r"line 2: time_polling '1.65076E\+11' is"),
        (TABLE.replace("| 290696", "| 290.696"), "line 9: tasks_submitted '290.696' is not"),
        (TABLE.replace("| 290696", "| 290.000"), "line 9: tasks_submitted '290.000' is not"),
        (TABLE.replace('"default"}]', ""), "line 82: categories is not a list"),
        (TABLE.replace("| port | 55125 |\n", ""), "port is missing"),
        (TABLE.replace("| type | wq_master |\n", ""), "it has no type"),
        (TABLE[: TABLE.index("| tasks_waiting") + 19], "line 56: the table is cut short"),
        (TABLE[: TABLE.index("| tasks_waiting")], "damaged: tasks_waiting is missing"),
        (REPLY[:-3], "cut short"),
        (REPLY[:200], "cut short"),
        (sample("7.16.4-wq-queue_status.json")[:-1], "cut short"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_that_cannot_be_read_gets_its_cause(text, cause):
    with pytest.raises(SourceError, match=cause):
        parse_saved(text, 0)


@pytest.mark.parametrize(
    "broken",
    [
        '{"type":"wq_master","port":1,"x":inf}',
        '{"type":"wq_master","port":1,"tasks_waiting":NaN}',
        '{"type":"wq_master","port":1,"tasks_waiting":1e999}',
        '{"type":"wq_master","port":1,"tasks_waiting":' + "9" * 5000 + "}",
        '{"type":"wq_master","port":1,"x":' + "[" * 100_000 + "]" * 100_000 + "}",
        '{"type":"wq_master","port":1,"project":"cut',
        '{"type":["wq_master"]}',
        "{",
        "7",
        record(port=0),
        record(starttime=1798862681000),
        record(tasks_waiting="many"),
        record(tasks_waiting=True),
        record(project={"a": 1}),
        record(name='x"\n'),
        record(categories=[1]),
        record(categories=[{}] * 10_001),
        record(type="wq_factory", port="x"),
    ],
    ids=lambda value: str(value)[-24:],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_broken_record_costs_only_itself(broken, place):
    records = [record(port=2), record(port=3)]
    records.insert(place, broken)
    reading = parse_catalog(HEADERS + listing(*records), 0)
    assert ([each.port for each in reading.value.managers], reading.skipped) == ([2, 3], 1)


LIMIT = jx.MAX_REPLY_BYTES
NAMED = [{"category": n} for n in range(100)]
OVERSIZED = {
    "size": (lambda: listing(record(x="x" * LIMIT)), "limit of 64 MiB"),
    "values": (lambda: '[{"a":[' + "[]," * (LIMIT // 4) + "1]}]", "limit of 2000000 values"),
    "nesting": (lambda: '{"a":' * 500_000, "nested too deeply"),
    "records": (lambda: listing(*['{"type":"node"}'] * 1_000_000), "limit of 50000 records"),
    "broken records": (lambda: listing(record(), *"x" * 10_000_000), "limit of 50000 records"),
    "rows": (lambda: "type x\n" * 1_000_000, "limit of 50000 records"),
    "categories": (
        lambda: listing(*[{"type": "wq_master", "port": 1, "categories": NAMED}] * 2100),
        "limit of 200000 categories",
    ),
    "series": (lambda: listing(*[record()] * 14_000), "limit of 2000000 series"),
    "blank": (lambda: "[\n" * 10_000_000, "limit of 2000000 lines"),
    "page": (lambda: "<td <td><b>" * 1_000_000, "neither a reply"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path, name):
    text, cause = OVERSIZED[name]
    (path := tmp_path / "large").write_text(text())
    capped = ["/usr/bin/prlimit", f"--data={700 << 20}", "--cpu=20", *COMMAND]
    command = [*capped, "once", f"--workqueue.file={path}"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=200)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "workqueue_" not in done.stdout


def test_caps_keep_what_is_at_work_and_count_the_rest():
    idle = {"tasks_waiting": 0, "tasks_on_workers": 0}
    text = listing(record(port=1, lastheardfrom=1), record(port=2, **idle), record(port=3))
    got = series(text, max_managers=1, max_categories=2)
    assert got.labels("workqueue_manager_info", "manager") == ["host1:3"]
    assert got.labels("workqueue_category_tasks_waiting", "category") == ["huge", "long"]
    assert got.value("hpc_exporter_omitted", collector="workqueue") == 2 + 3


def test_long_text_is_cut_and_names_that_then_collide_are_not_mixed():
    categories = [{"category": "c" * 64 + end, "tasks_waiting": int(end)} for end in "21"]
    got = series(listing(record(project="p" * 5000, categories=categories)))
    assert got.value("workqueue_category_tasks_waiting", project="p" * 64, category="c" * 64) == 1
    assert got.value("hpc_exporter_omitted") == 1


def test_a_missing_file_is_one_line(tmp_path):
    done = run("once", "--workqueue.file", tmp_path / "absent")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "no such file" in done.stderr


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*record()["categories"][0], "cores"]), inner, max_size=3)
    ),
    max_leaves=6,
)
CHANGES = st.dictionaries(
    st.sampled_from([*record(), "managers", "my_manager"]), VALUES, max_size=3
)


@given(CHANGES, st.sampled_from(["wq_master", "vine_manager", "vine_factory", "makeflow"]))
def test_no_value_in_one_record_harms_another(changes, kind):
    other = record(name="other", port=7, starttime=7, lastheardfrom=10**11)
    got = series(listing(record(type=kind) | changes, other))
    assert got.value("workqueue_tasks_waiting", manager="other:7") == 3
    assert all(abs(value) < 1e30 for found in got.series.values() for _, value in found)


@given(st.sampled_from([TABLE, REPLY, sample("7.16.4-wq-worker_status.json")]), st.data())
def test_damaged_text_gives_records_or_a_cause(text, data):
    noise = st.text('[]{}",:\\\n|\t-.e0 u', max_size=4) | st.text(max_size=2)
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(noise) + text[at + data.draw(st.integers(0, 40)) :]
    for parse in (series, parse_workers, lambda text: parse_catalog(HEADERS + text, 0)):
        try:
            outcome = parse(text)
        except SourceError as error:
            outcome = str(error)
            assert "\n" not in outcome
        assert outcome


@given(st.integers(0, len(HEADERS + REPLY.rstrip()) - 1))
def test_no_part_of_a_reply_passes_for_the_whole(length):
    with pytest.raises(SourceError):
        parse_catalog((HEADERS + REPLY)[:length], 0)


@given(
    st.text(st.characters(exclude_categories=["Cs"], min_codepoint=1), max_size=64), st.booleans()
)
def test_any_name_survives_the_way_that_cctools_prints_it(name, is_signed):
    def printed(byte):
        if byte in b"\"'\\":
            return "\\" + chr(byte)
        number = byte | 0xFFFFFF00 if byte > 127 and is_signed else byte
        return chr(byte) if 32 <= byte < 127 else f"\\u{number:04x}"

    text = listing(record(project="@")).replace("@", "".join(map(printed, name.encode())))
    assert replies.parse_manager(text, 0).project == name
