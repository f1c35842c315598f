"""In a real terminal, with real signals."""

import contextlib
import json
import os
import signal
import sys
import termios
import time

import psutil
import pytest

from support.doctor import COMMAND, stage
from support.terminal import Terminal

COUNTING = """\
import signal, time
caught = []
signal.signal(signal.SIGINT, lambda *_: caught.append(1))
print("ready", flush=True)
while not caught: time.sleep(0.05)
time.sleep(1.5)
print("caught", len(caught))
"""


@pytest.fixture
def terminal(gpu_doctor, tmp_path):
    opened = []

    def start(*command, traced=True, env=None):
        words = [*COMMAND, "trace", "--", *command] if traced else command
        opened.append(Terminal(words, gpu_doctor.environment(env), tmp_path))
        return opened[-1]

    yield start
    for each in opened:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(each.process.pid, signal.SIGKILL)
        each.process.wait()
        os.close(each.master)


def survivors(scratch):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR") == str(scratch):
                found.append(process.cmdline())
    return found


def test_a_terminal_shows_the_same_bytes(terminal):
    code = (
        "import os, sys\n"
        "print([os.isatty(n) for n in range(3)], os.get_terminal_size())\n"
        "for n in range(50): print('\\r', n, end='\\b', flush=True); print(n, file=sys.stderr)\n"
        "print(input('name? '))"
    )
    screens = []
    for traced in (False, True):
        session = terminal(sys.executable, "-c", code, traced=traced)
        session.until(b"name? ")
        session.type(b"me\n")
        assert session.finish() == 0
        screens.append(session.screen)
    assert b"columns=101" in screens[0]
    assert screens[1].startswith(screens[0])


def test_a_new_window_size_reaches_the_program(terminal):
    code = "import os, time\nprint('ready')\nwhile os.get_terminal_size().columns != 55: time.sleep(0.05)"
    session = terminal(sys.executable, "-c", code)
    session.until(b"ready")
    session.resize(55)
    assert session.finish() == 0


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["keyboard", "group", "tool alone"])
def test_one_interrupt_arrives_once(terminal, how):
    session = terminal(sys.executable, "-c", COUNTING)
    session.until(b"ready")
    if how == "keyboard":
        session.type(b"\x03")
    else:
        (os.killpg if how == "group" else os.kill)(session.process.pid, signal.SIGINT)
    assert session.finish() == 0
    assert b"caught 1\r\n" in session.screen


@pytest.mark.slow
def test_a_second_ctrl_c_ends_a_native_stall_and_the_report_still_comes(terminal, cublas, scratch):
    code = (
        "import ctypes, subprocess, sys\n"
        "subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "ctypes.CDLL(sys.argv[1]).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))"
    )
    session = terminal(sys.executable, "-c", code, cublas, env={"STAND_IN_RATE": "100"})
    session.until(b"compiling PTX")
    session.type(b"\x03")
    time.sleep(1)
    assert session.process.poll() is None
    session.type(b"\x03")
    assert session.finish() == -signal.SIGTERM
    assert b"the driver had to compile GPU code" in session.screen
    assert (survivors(scratch), list(scratch.iterdir())) == ([], [])


def test_ending_the_tool_ends_the_program_and_saves_the_report(doctor, tmp_path, scratch):
    with doctor.start("trace", "-o", "report.json", "sh", "-c", "echo ready; exec sleep 600") as tool:
        tool.stdout.readline()
        tool.terminate()
    assert tool.returncode == json.loads((tmp_path / "report.json").read_text())["program"]["exit_status"] == -15
    assert (survivors(scratch), list(scratch.iterdir())) == ([], [])


@pytest.mark.slow
def test_a_suspension_is_no_stall_and_a_resize_during_it_arrives(terminal, write, tmp_path):
    write("torch/__init__.py", "print('ready', flush=True); input()")
    script = write("train.py", "import os, time, torch\ntime.sleep(1)\nprint(os.get_terminal_size().columns, 'wide')")
    shell = terminal("bash", "--norc", "-i", traced=False)
    shell.type(f"{' '.join(COMMAND)} trace -o report.json -- python {script}\n".encode())
    shell.until(b"ready")
    time.sleep(2)
    shell.type(b"\x1a")
    shell.until(b"Stopped")
    shell.resize(70)
    time.sleep(8)
    shell.type(b"fg; exit\n\n")
    shell.finish()
    assert b"70 wide" in shell.screen
    report = json.loads((tmp_path / "report.json").read_text())
    suspended = stage(report, "suspended")["seconds"]
    assert suspended >= 8
    for each in (stage(report, "import torch"), *report["stalls"]):
        assert each["seconds"] < report["program"]["seconds"] - suspended


def test_curses_gets_its_keys_at_once_and_leaves_the_terminal_as_it_was(terminal):
    code = "import curses; print('got', curses.wrapper(lambda window: window.addstr('key?') or window.getkey()))"
    screens = []
    for traced in (False, True):
        session = terminal(sys.executable, "-c", code, traced=traced, env={"TERM": "xterm"})
        modes = termios.tcgetattr(session.master)
        session.until(b"key?")
        during = termios.tcgetattr(session.master)
        session.type(b"q")
        session.until(b"got q")
        assert (session.finish(), termios.tcgetattr(session.master)) == (0, modes) != (0, during)
        screens.append((during, session.screen.partition(b"got q")[0]))
    assert screens[0] == screens[1]
