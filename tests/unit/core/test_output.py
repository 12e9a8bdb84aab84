"""The end of an output file is read safely, and the line that tells the error is found."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import exporter
from exporter.core import output
from exporter.core.output import OutputFile, OutputReader, quote

ME = str(os.getuid())
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    main()\n'
SRUN = "srun: error: c1: task 0: Exited with exit code 1\n"


def read(path, owner=ME):
    (found,) = OutputReader().read([OutputFile(str(path), owner)]).values()
    return found


@pytest.mark.parametrize(
    ("before", "line", "after", "code"),
    [
        (TRACEBACK, "KeyError: 'x'", SRUN, "exception"),
        (TRACEBACK, "mine.Stop: no more input", "cleaning up\n", "exception"),
        (TRACEBACK, "torch.OutOfMemoryError: CUDA out of memory.", SRUN, "gpu_out_of_memory"),
        ("", "[rank1]: ValueError: bad", "torch.errors.ChildFailedError:\n", "exception"),
        (TRACEBACK, "ModuleNotFoundError: No module named 'x'", "", "missing_software"),
        ("", "/spool/script: line 4: pyton: command not found", "", "command_not_found"),
        ("", "/spool/script: 4: pyton: not found", "", "command_not_found"),
        ("", "cp: error writing 'a': Disk quota exceeded", "done\n" * 20, "disk_quota"),
        ("a: command not found\n" + TRACEBACK, "OSError: no", "", "exception"),
        ("", "Error in f(x) : object 'y' not found", "Execution halted\n", "exception"),
        ("", "[12:00] ERROR the mesh is not closed", SRUN, "error"),
        ("10%\r20%\r", "Segmentation fault", "Warning: No such file or directory\n", "crash"),
        (f"10%|# |\r20%|## |{TRACEBACK}", "mine.Stop: no input", "cleaning up\n", "exception"),
        (
            "",
            "error: couldn't chdir to `/a': No such file or directory: going to /tmp instead",
            "/spool/script: 4: ./run.sh: not found\n",
            "missing_folder",
        ),
        (
            TRACEBACK,
            "ZeroDivisionError: division by zero",
            f"Exception ignored in: <function A.__del__>\n{TRACEBACK}AttributeError: x\n",
            "exception",
        ),
        (
            "",
            "srun: error: c6: task 1: Exited with exit code 3",
            "slurmstepd: error: *** STEP 44.0 ON c6 CANCELLED AT 2027-01-04T22:45:31 ***\n"
            "srun: error: c6: tasks 0,2: Terminated\n",
            "error",
        ),
        (
            "",
            "slurmstepd: error: StepId=9.0 exceeded memory limit (158 > 104), being killed",
            "srun: error: c1: task 0: Killed\n",
            "out_of_memory",
        ),
        ("", "line 3: ./a.sh: cannot execute: required file not found", "", "bad_script"),
        ("", "a.sh: line 2: $'\\r': command not found", "", "bad_script"),
        (
            "",
            "error: Unable to create step for job 4: More processors requested than permitted",
            "",
            "step_too_large",
        ),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_line_that_tells_the_error_is_found(before, line, after, code, line_end):
    found = quote(f"starting\n{before}{line}\n{after}".replace("\n", line_end))
    assert (found.error_line, found.error.code) == (line, code)
    assert line in found.lines[:2]


def python_fails(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    return quote(done.stderr)


def test_an_exception_comes_with_its_place_and_with_what_it_was_raised_from():
    code = "try: open('/no/a.csv')\nexcept OSError as e: raise RuntimeError('no input') from e"
    found = python_fails(code)
    assert found.lines == (
        "FileNotFoundError: [Errno 2] No such file or directory: '/no/a.csv'",
        "...",
        '  File "<string>", line 2, in <module>',
        "RuntimeError: no input",
    )
    assert found.error.code == "missing_file"
    assert python_fails(code.removesuffix(" from e")).root_line == ""


def test_of_a_group_of_exceptions_a_member_is_quoted():
    code = (
        "import asyncio\nasync def one(): raise KeyError('id')\nasync def main():\n"
        " async with asyncio.TaskGroup() as group: group.create_task(one())\nasyncio.run(main())"
    )
    assert python_fails(code).line == "KeyError: 'id'"


def test_a_message_that_goes_on_in_the_next_line_is_whole():
    lines = ("Error in eval(predvars, data, env) :", "  object 'y' not found", "Execution halted")
    found = quote("\n".join(lines))
    assert found.line == "Error in eval(predvars, data, env) : object 'y' not found"
    assert found.lines == lines


@pytest.mark.parametrize(
    ("after", "went_on"),
    [("step\n" * 50, True), ("step\n" * 50 + SRUN, False), ("\tat Main.run\n" * 50, False)],
)
def test_an_error_that_much_output_followed_may_not_be_the_cause(after, went_on):
    assert quote(f"line 3: module: command not found\n{after}").went_on == went_on


def test_binary_data_and_the_codes_of_terminals_are_not_quoted():
    assert quote("\ufffd\x03(\ufffdJ\x11").line == "(bytes that are not text)"
    assert quote("Gr\ufffd\ufffde").line == "Gr\ufffd\ufffde"
    assert quote("\x1b[?25l\x1b]0;title\x07Error: bad\x1b(B").line == "Error: bad"


def test_an_error_that_a_progress_bar_drew_over_is_found():
    found = quote("10%\rKeyError: 'x'\r20%\r30%\r")
    assert found.lines == ("KeyError: 'x'", "...", "30%")


def test_without_a_known_line_the_last_few_are_shown():
    found = quote("".join(f"\x1b[31mstep {n}\x1b[0m, mean error 0.1\n\n" for n in range(9)))
    assert found.error is None
    assert found.lines == tuple(f"step {n}, mean error 0.1" for n in range(4, 9))


def test_errors_that_differ_in_numbers_paths_and_values_are_one():
    def count(*lines):
        return len({quote(line).signature for line in lines})

    assert count("ValueError: row 7 of /a/x.csv: 'a'", "ValueError: row 12 of /b.csv: 'bc'") == 1
    assert count("ValueError: 'a'", "KeyError: 'a'") == 2
    assert count("No module named 'numpy'", "No module named 'torch'") == 2


def test_only_the_end_of_a_huge_file_is_read(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        file.seek(1 << 36)
        file.write(b"\xff\nBus error\n")
    found = read(tmp_path / "out")
    assert found.error_line == "Bus error"
    assert max(map(len, found.last_lines)) < 2 * output.LONGEST_LINE


def test_only_regular_files_of_the_owner_are_read(tmp_path):
    (tmp_path / "out").write_text("secret")
    (tmp_path / "link").symlink_to("out")
    os.mkfifo(tmp_path / "pipe")
    other = str(os.getuid() + 1)
    assert read(tmp_path / "link").lines == ("secret",)
    assert "secret" not in repr(read(tmp_path / "link"))
    assert read(tmp_path / "link", other) == output.Quote(unread=f"it does not belong to {other}")
    assert read(tmp_path / "pipe").unread == read(tmp_path).unread == "it is not a regular file"
    assert read(tmp_path / "gone").unread == "it does not exist on this machine"


def test_a_file_system_that_hangs_is_not_waited_for(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(output, "_read", lambda _: released.wait())
    found = OutputReader(0.05).read(OutputFile(str(n), ME) for n in range(20))
    released.set()
    assert [each.unread for each in found.values()] == ["it was not read within 0.05 seconds"] * 20


def test_only_the_commands_that_print_reports_make_a_reader():
    root = Path(exporter.__file__).parent
    sources = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.py")}
    makers = {name for name, text in sources.items() if re.search(r"OutputReader\(", text)}
    assert {name.partition("/")[0] for name in makers} <= {"cli"}
    assert not makers & {"cli/serve.py", "cli/once.py"}
