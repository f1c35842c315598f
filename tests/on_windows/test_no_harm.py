"""A watched or launched program gets and leaves what a plain one does."""

import subprocess

import pytest

from support.waiting import wait_until

STARTS = pytest.mark.parametrize("start", [["trace", "-o", "report.json", "--"], ["run", "--"]], ids=["trace", "run"])
SHOWING = """\
import os, sys
print(ascii([sys.argv, sys.prefix, sys.path[1:], sys.stdin.read(), os.getcwd()]), flush=True)
os.write(1, bytes(range(256)) * 9000); os.write(2, b"errors\\r\\n"); os._exit(7)
"""


@STARTS
def test_arguments_streams_and_status(project, start):
    project.write({"main.py": SHOWING})
    words = ["main.py", "*.py", "~", "%PATH%", "", 'a "b" \\', "a & b", "環境"]
    plain = project.plain([project.python, *words], b"input")
    assert plain[0] == 7
    assert project.doctor(*start, "python", *words, input=b"input") == plain


@STARTS
def test_a_crash_keeps_all_bits_of_its_status(project, start):
    assert project.doctor(*start, "python", "-c", "import os; os._exit(-1073741819)")[0] == 0xC0000005


@STARTS
def test_cmd_and_batch_files_get_their_quotes_as_typed(project, start):
    project.write({"go.bat": "@echo [%1] [%2]\n@exit /b 3"})
    tool = subprocess.list2cmdline([*project.tool, *start])
    assert project.plain(f'{tool} go "a=b" c')[:2] == (3, b'["a=b"] [c]\r\n')
    assert project.plain(f'{tool} cmd /c echo a "&" b')[:2] == (0, b'a "&" b\r\n')
    status, output, errors = project.doctor(*start, "go.bat", "a&echo>made.txt")
    assert (status, output, b"batch file" in errors, (project.folder / "made.txt").exists()) == (2, b"", True, False)


@STARTS
def test_what_cannot_be_started_is_explained(project, start):
    project.write({"main.py": ""})
    assert b"-- python main.py`" in project.doctor(*start, "main.py")[2]
    assert b"no such command" in project.doctor(*start, "absent")[2]


def test_a_file_is_the_programs_own_and_is_read_along(project):
    code = "import sys, time; print(sys.stdout.seekable(), 'serving', flush=True); time.sleep(100)"
    with (project.folder / "out.txt").open("wb") as file:
        options = ["--until-ready", "--ready-on", "serving", "-o", "report.json"]
        assert project.doctor("trace", *options, "python", "-c", code, stdout=file)[0] == 0
    assert ((project.folder / "out.txt").read_text(), project.report["ended"]) == ("True serving\n", "ready")


@STARTS
def test_the_program_outlives_the_tool(project, start):
    code = "import sys; print('one', flush=True); sys.stdin.readline(); print('two' * 99999)"
    with project.start([*project.tool, *start, "python", "-c", code]) as tool:
        assert tool.stdout.readline() == b"one\r\n"
        tool.kill()
        assert tool.communicate(b"\n", timeout=60)[0] == b"two" * 99999 + b"\r\n"


@STARTS
def test_the_console_and_ctrl_c_are_the_programs(project, start):
    project.write(
        {
            "main.py": "import sys, time\ntry:\n"
            " print('PRESS', sys.stdin.isatty(), sys.stdout.isatty()); time.sleep(100)\n"
            "except KeyboardInterrupt:\n time.sleep(1); print('saved'); sys.exit(5)"
        }
    )
    [(status, screen)] = project.in_console([*project.tool, *start, "python", "main.py"])
    assert (status, "PRESS True True\nsaved" in screen.replace("^C", "")) == (5, True), screen


def test_a_second_ctrl_c_ends_a_program_that_ignores_them(project):
    code = (
        "import signal, time; signal.signal(2, signal.SIG_IGN)\n"
        "for _ in 'ab': print('PRESS'); time.sleep(1)\ntime.sleep(100)"
    )
    [(status, screen)] = project.in_console([*project.tool, "trace", "-o", "report.json", "python", "-c", code])
    assert (status, project.report["ended"]) == (143, "interrupted"), screen
    wait_until(lambda: not project.processes())


def test_the_console_is_read_but_not_what_it_showed_before(project):
    code = (
        "import time\nfor n in range(60): print('row', n)\n"
        "time.sleep(2); open('waited', 'w').close(); print('x' * 75, 'is serving'); time.sleep(100)"
    )
    trace = [*project.tool, "trace", "--until-ready", "--ready-on", "is serving", "-o", "report.json"]
    results = project.in_console([project.python, "-c", "print('is serving')"], [*trace, "python", "-c", code])
    assert (results[1][0], project.report["ended"], (project.folder / "waited").exists()) == (0, "ready", True)


def test_stopping_waits_for_a_file_and_ends_every_child(project):
    code = (
        "import subprocess, sys, time\n"
        "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(100)'], creationflags=8)\n"
        "with open('model.bin', 'wb', 0) as file:\n"
        " file.write(b'a'); print('ready', flush=True); time.sleep(3); file.write(b'b')\n"
        "time.sleep(100)"
    )
    status, report = project.traced("python", "-c", code, options=["--until-ready", "--ready-on", "ready"])
    assert (status, report["program"]["ended_by_tool"], (project.folder / "model.bin").read_bytes()) == (0, True, b"ab")
    wait_until(lambda: not project.processes())


def test_a_file_that_the_driver_keeps_open_is_not_waited_for(project):
    project.write({"AppData/Local/NVIDIA/DXCache/shaders.bin": ""})
    code = "import time; file = open('AppData/Local/NVIDIA/DXCache/new.bin', 'w'); print('ready'); time.sleep(100)"
    report = project.traced("python", "-c", code, options=["--until-ready", "--ready-on", "ready"])[1]
    assert report["program"]["ended_by_tool"]


def test_a_program_that_has_replaced_a_file_runs_to_its_end(project):
    project.write({"model.bin": "good"})
    code = (
        "import time\nfor text in 'early', 'final':\n"
        " open('model.bin', 'w').write(text); print('ready', flush=True); time.sleep(2)"
    )
    project.traced("python", "-c", code, options=["--until-ready", "--ready-on", "ready"])
    assert (project.folder / "model.bin").read_text() == "final"
