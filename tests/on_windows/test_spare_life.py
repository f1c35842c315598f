"""The spare in a console, and how it comes and goes."""

import socket
import sys
import time
from collections import Counter

import psutil
import pytest

from support.awkward_programs import SLOW
from support.waiting import wait_until
from wslgpu_doctor.launcher.history import History

RUN = ("run", "--allow", "slow-import", "--")
HEAVY = """\
import ctypes, msvcrt, os, sys
kernel, LOADED_BY = ctypes.windll.kernel32, os.getpid()
SEEN = sys.stdin.isatty(), sys.stdout.isatty(), os.isatty(2), sys.stdout.encoding, sys.stdout.line_buffering
KEPT = kernel.GetStdHandle(-11)
print("from Python"); os.write(2, b"from native code\\r\\n")
"""
MAIN = """\
import sys, time
print("before")
import heavy
print(heavy.SEEN, sys.stdout.buffer, sys.stdin.buffer)
heavy.kernel.WriteConsoleW(heavy.KEPT, "kept\\n", 5, (heavy.ctypes.c_int * 1)(), None)
try:
    print("PRESS"); time.sleep(30)
except KeyboardInterrupt:
    sys.exit(5)
"""
WAITING = (
    "import subprocess as s, sys, time\n"
    "while b'waiting, with' not in s.run([*sys.argv[1:], 'run', '--list'], stdout=s.PIPE).stdout: time.sleep(0.2)"
)


@pytest.fixture
def waiting(project):
    """A project whose spare is waiting."""
    project.write({"site/heavy/__init__.py": SLOW, "main.py": "import heavy; print(flush=True); input()"})
    assert project.doctor(*RUN, "python", "main.py", input=b"\n")[0] == 0
    wait_until(lambda: b"waiting, with" in project.doctor("run", "--list")[1])
    return project


def test_in_a_console_it_is_a_plain_start_with_one_more_line(project):
    # The line needs a gain, and a busy machine takes seconds to start the tool.
    project.write({"site/heavy/__init__.py": SLOW * 60 + HEAVY, "main.py": MAIN})
    run, waiting = [*project.tool, *RUN, "python", "main.py"], [sys.executable, "-c", WAITING, *project.tool]
    plain, first, _, served = project.in_console([project.python, "main.py"], run, waiting, run)
    shown, _, proof = served[1].partition("wslgpu-doctor: ")
    assert (plain[0], "from native code" in plain[1], first) == (5, True, plain)
    assert ([served[0], shown], proof.startswith("imports ready in")) == (plain, True)
    # Nothing keeps the console open.
    wait_until(lambda: not project.processes())


def test_none_waits_unless_the_user_has_allowed_it(project):
    project.write({"site/heavy/__init__.py": SLOW, "main.py": "import heavy"})
    project.doctor("run", "--", "python", "main.py")
    assert (project.processes(), b"--allow" in project.doctor("run", "--list")[1]) == ([], True)
    project.write({"site/heavy/__init__.py": SLOW * 80})
    assert b"run --allow slow-import -- python main.py" in project.doctor("trace", "--", "python", "main.py")[2]


def test_stop_lets_go_of_everything(waiting):
    assert waiting.doctor("run", "--stop")[1] == b"Ended 1 spare.\r\n"
    wait_until(lambda: not waiting.processes())


def test_killing_the_command_ends_the_program(waiting):
    with waiting.start([*waiting.tool, "run", "--", "python", "main.py"]) as tool:
        tool.stdout.readline()
        [launcher] = [each for each in psutil.Process(tool.pid).children() if "main.py" in each.cmdline()]
        launcher.kill()
        assert tool.stdout.read() == b""
    assert b"Last start  from a spare" in waiting.doctor("run", "--list")[1]


def test_the_command_ends_with_its_program_though_the_process_beside_it_is_stuck(project):
    project.write({"main.py": "input(); raise SystemExit(7)"})
    with project.start([*project.tool, "run", "--", "python", "main.py"]) as tool:
        wait_until(lambda: b"python main.py" in project.doctor("run", "--list")[1])
        beside = [each for each in project.processes() if "-Ic" in each.cmdline()]
        for process in beside:
            process.suspend()
        # It may have been caught with the program paused.
        for process in (each for each in project.processes() if "main.py" in each.cmdline()):
            process.resume()
        assert (tool.communicate(b"\n", timeout=120), tool.returncode) == ((b"", b""), 7)
    assert beside and all(each.is_running() for each in beside)


def test_a_client_without_the_word_gets_nothing(waiting):
    [place] = waiting.folder.parent.rglob("*.socket")
    with socket.create_connection(("127.0.0.1", int(place.read_bytes().split()[0]))) as stranger:
        stranger.sendall(b"0" * 32)
        assert stranger.recv(100) == b""
    assert b"waiting, with" in waiting.doctor("run", "--list")[1]


def test_a_port_that_another_has_taken_is_told_nothing(waiting):
    [place] = waiting.folder.parent.rglob("*.socket")
    with socket.create_server(("127.0.0.1", 0)) as other:
        place.write_bytes(b"%d %s %s" % (other.getsockname()[1], b"a" * 32, b"b" * 32))
        assert waiting.doctor("run", "--", "python", "main.py", input=b"\n") == (0, b"\r\n", b"")
        assert other.accept()[0].makefile("rb").read() == b"a" * 32


def test_a_keepers_file_that_is_open_for_a_moment_costs_no_spare(waiting):
    [place] = waiting.folder.parent.rglob("*.socket")
    with place.open() as held, waiting.start([*waiting.tool, "run", "--", "python", "main.py"]) as tool:
        wait_until(lambda: any(place.parent.glob("*.socket.*")))
        held.close()
        assert tool.communicate(b"\n", timeout=120) == (b"\r\n", b"")
    assert b"Last start  from a spare" in waiting.doctor("run", "--list")[1]


def test_a_keepers_file_that_stays_open_means_a_plain_start_with_its_reason(waiting):
    [place] = waiting.folder.parent.rglob("*.socket")
    with place.open():
        assert waiting.doctor("run", "--", "python", "main.py", input=b"\n") == (0, b"\r\n", b"")
    assert b"plain: no spare could be set up" in waiting.doctor("run", "--list")[1]
    assert not any(place.parent.glob("*.socket.*"))


def test_the_tool_and_a_program_add_to_one_history_at_once(project):
    history, count = History(project.folder / "history"), 0
    history.add(folder="")
    code = (
        "from wslgpu_doctor.probes import events; events.Channel.path = 'history'\n"
        "for _ in range(1000): events.fact('plain', '')"
    )
    with project.start([sys.executable, "-c", code]) as program:
        while program.poll() is None:
            history.add(start=0)
            count += 1
            time.sleep(0.001)
    assert Counter(name for name, _ in History(history.path).facts) == {"folder": 1, "start": count, "plain": 1000}
