"""A spare in an interactive shell: keys, job control and the terminal itself."""

import re
import shlex
import signal

import psutil
import pytest

from support.doctor import COMMAND
from support.terminal import Terminal
from support.waiting import wait_until

PROGRAM = """\
import getpass, os, signal, subprocess, sys, time
import heavy
if sys.argv[1:]:
    # Before the tests press a key: Python drops a Ctrl-C that comes as it collects an open file.
    code = open(sys.argv[1]).read()
    print("pid", os.getpid(), "began", flush=True)
    exec(code)
"""


class Shell(Terminal):
    def __init__(self, project):
        environ = project.doctor.environment({"PS1": "$ ", "TERM": "dumb"})
        super().__init__(["bash", "--norc", "-i"], environ, project.folder)
        self.project = project

    def start(self, *arguments, then=""):
        self.screen = b""
        self.type(f"{shlex.join([*COMMAND, 'run', '--', 'python', 'main.py', *arguments])} {then}\n".encode())

    def status(self):
        self.type(b"echo status $? is' 'told\n")
        self.until(b"is told")
        found = re.search(rb"status (\d+) is told", self.screen)
        self.screen = self.screen.replace(found[0], b"")
        return int(found[1])

    def serve(self, code, then=""):
        """The result is the program's process."""
        self.project.write({"act": code})
        self.start("act", then=then)
        self.until(b"began")
        wait_until(lambda: self.project.last_start == "spare", 5)
        return psutil.Process(int(re.search(rb"pid (\d+) ", self.screen)[1]))


@pytest.fixture
def import_seconds():
    return 0.15


@pytest.fixture
def shell(project, import_seconds):
    project.write({"main.py": PROGRAM, "site/heavy/__init__.py": f"import time; time.sleep({import_seconds})"})
    shell = Shell(project)
    shell.start()
    assert shell.status() == 0
    assert project.spare()
    yield shell
    shell.process.kill()
    shell.process.wait()


# The line needs a gain, and a busy machine takes seconds to start the tool.
@pytest.mark.slow
@pytest.mark.parametrize("import_seconds", [10])
def test_one_line_gives_the_proof(shell):
    shell.serve("print([os.isatty(n) for n in range(3)], os.get_terminal_size(), sys.stdout.line_buffering)")
    shell.until(b"a plain start took")
    assert shell.status() == 0
    assert b"[True, True, True] os.terminal_size(columns=101, lines=30) True" in shell.screen
    assert re.search(rb"\nwslgpu-doctor: imports ready in \d+\.\d s; a plain start took \d+\.\d s\r\n", shell.screen)


def test_ctrl_c_comes_once_and_reaches_its_children(shell):
    shell.serve(
        "caught = []; signal.signal(2, lambda *_: caught.append(1)); child = subprocess.Popen(['sleep', '60'])\n"
        "print('waiting'); code = child.wait(); time.sleep(1); print('caught', len(caught), code)"
    )
    shell.until(b"waiting")
    shell.type(b"\x03")
    shell.until(b"caught 1 -2")
    assert shell.status() == 0


def test_ctrl_c_that_is_not_caught_ends_the_shells_loop_too(shell):
    shell.serve("for _ in range(600): time.sleep(0.1)", then="; echo went $((1+1)) on")
    shell.type(b"\x03")
    shell.until(b"KeyboardInterrupt")
    assert (shell.status(), b"went 2 on" in shell.screen) == (130, False)


def test_ctrl_z_stops_it_and_the_keys_go_to_the_shell_until_fg(shell):
    program = shell.serve("print('got', input())")
    shell.type(b"\x1a")
    shell.until(b"Stopped")
    assert (shell.status(), program.status()) == (128 + signal.SIGTSTP, psutil.STATUS_STOPPED)
    shell.type(b"fg\n")
    wait_until(lambda: program.status() != psutil.STATUS_STOPPED)
    shell.type(b"word\n")
    shell.until(b"got word")
    assert shell.status() == 0


def test_in_the_background_it_stops_when_it_reads(shell):
    program = shell.serve("print('got', input())", then="&")
    wait_until(lambda: program.status() == psutil.STATUS_STOPPED)
    shell.type(b"until jobs | grep Stop; do sleep 0.1; done; fg\n")
    wait_until(lambda: program.status() != psutil.STATUS_STOPPED)
    shell.type(b"word\n")
    shell.until(b"got word")


def test_a_password_comes_from_the_terminal_itself(shell):
    shell.serve("open('/dev/tty').close(); print('length', len(getpass.getpass('word? ')))")
    shell.until(b"word? ")
    shell.type(b"hunter2\n")
    shell.until(b"length 7")
    assert b"hunter2" not in shell.screen


def test_pdb_has_its_prompt_and_line_editing(shell):
    shell.serve("x = 41; breakpoint(); print('x is', x)")
    shell.until(b"(Pdb) ")
    shell.type(b"p x + 2\x7f1\n")
    shell.until(b"42\r\n")
    shell.type(b"c\n")
    shell.until(b"x is 41")


def test_a_resize_is_told(shell):
    shell.serve("signal.signal(28, lambda *_: print(os.get_terminal_size())); os.write(1, b'set\\n'); time.sleep(60)")
    shell.until(b"set\r\n")
    shell.resize(77)
    shell.until(b"columns=77")
    shell.type(b"\x03")


def test_a_spare_ends_with_its_terminal_and_serves_no_other(shell, project):
    spare = psutil.Process(project.spare().pid)
    other = Shell(project)
    other.start()
    assert (other.status(), project.last_start) == (0, "no spare was waiting in this terminal")
    for each in (shell, other):
        each.type(b"exit\n")
        each.process.wait()
    wait_until(lambda: not project.spare() and not spare.is_running())
