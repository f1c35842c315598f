import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from wslgpu_doctor.launcher.history import history_folder

TOOL = [sys.executable, "-m", "wslgpu_doctor"]
# It runs commands in its console, presses Ctrl-C at each "PRESS" on the screen, and saves what they show.
IN_CONSOLE = """\
import ctypes, json, msvcrt, os, signal, subprocess, sys, time
kernel, out = ctypes.windll.kernel32, os.open("CONOUT$", os.O_RDWR)
def screen():
    facts, handle = (ctypes.c_short * 11)(), msvcrt.get_osfhandle(out)
    kernel.GetConsoleScreenBufferInfo(handle, facts)
    rows = [ctypes.create_unicode_buffer(facts[0] + 1) for _ in range(facts[3] + 1)]
    for number, row in enumerate(rows):
        kernel.ReadConsoleOutputCharacterW(handle, row, facts[0], number << 16, (ctypes.c_int * 1)())
    return "\\n".join(row.value.rstrip() for row in rows)
kernel.SetConsoleCtrlHandler(None, False)
signal.signal(signal.SIGINT, lambda *_: None)
results = []
for command in json.loads(sys.argv[2]):
    known, pressed = len(screen()), 0
    process = subprocess.Popen(command, stdin=os.open("CONIN$", os.O_RDWR), stdout=out, stderr=out)
    while process.poll() is None:
        if screen()[known:].count("PRESS") > pressed:
            pressed += kernel.GenerateConsoleCtrlEvent(0, 0) > 0
        time.sleep(0.1)
    results.append((process.returncode, screen()[known:]))
with open(sys.argv[1], "w") as file:
    json.dump(results, file)
"""


class Project:
    """A folder with a virtual environment, whose python.exe is a launcher. PROJECT_PYTHON names its base."""

    tool = TOOL

    def __init__(self, root, environment):
        self.folder, self.environment = root / "my 環境", environment
        self.folder.mkdir()
        own = {"CI": "", "PYTHONIOENCODING": "utf-8", "PATH": f"{environment / 'Scripts'};{os.environ['PATH']}"}
        self.environ = os.environ | own | {name: str(root / name) for name in ("LOCALAPPDATA", "APPDATA")}
        # With a driver, `run` would add the second as a cure.
        self.environ |= {"USERPROFILE": str(root), "CUDA_CACHE_MAXSIZE": str(1 << 30)}
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "_"):
            self.environ.pop(name, None)
        self.python = str(environment / "Scripts/python.exe")

    def write(self, files):
        """A name that begins with site/ is the environment's."""
        for name, text in files.items():
            path = self.environment / "Lib/site-packages" / name[5:] if name.startswith("site/") else self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("$PROJECT", self.folder.as_posix()), encoding="utf-8")

    def start(self, command, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {**streams, **options, "env": self.environ | options.get("env", {})}
        return subprocess.Popen(command, cwd=self.folder, **options)

    def plain(self, command, input=b"", **options):
        with self.start(command, **options) as process:
            try:
                output = process.communicate(input, timeout=120)
            except subprocess.TimeoutExpired:
                self.end_processes()
                raise
        return process.returncode, *output

    def doctor(self, *arguments, **options):
        return self.plain([*TOOL, *arguments], **options)

    def traced(self, *command, options=()):
        status, _, errors = self.doctor("trace", "-o", "report.json", *options, "--", *command)
        assert (self.folder / "report.json").exists(), errors
        return status, self.report

    def traced_wait(self):
        """The report of a main.py that waits on its second line until a file named seen exists.

        That file comes when `trace` has named the wait, however long its samples take on a crowded machine.
        """
        seen = self.folder / "seen"
        limit = threading.Timer(120, seen.touch)
        with self.start([*TOOL, "trace", "-o", "report.json", "--", "python", "main.py"]) as tool:
            limit.start()
            for line in tool.stderr:
                if b".py:2" in line:
                    seen.touch()
        limit.cancel()
        return self.report

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_bytes())

    def in_console(self, *commands):
        """The exit status of each, and what it added to the screen."""
        saved = self.folder.parent / "screens.json"
        command = [sys.executable, "-c", IN_CONSOLE, saved, json.dumps(commands)]
        # A console's host would keep a pipe open.
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        assert self.plain(command, creationflags=subprocess.CREATE_NO_WINDOW, **quiet)[0] == 0
        return json.loads(saved.read_text())

    def processes(self):
        found = psutil.process_iter(["cwd"])
        return [each for each in found if each.info["cwd"] and Path(each.info["cwd"]) == self.folder]

    def end_processes(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()


@pytest.fixture
def project(tmp_path):
    python, environment = os.environ.get("PROJECT_PYTHON", sys.executable), tmp_path / "env"
    subprocess.run([python, "-m", "venv", "--without-pip", environment], input=b"", capture_output=True, check=True)
    project = Project(tmp_path, environment)
    yield project
    # A keeper that is only now being made cannot be found, but it ends when its place is gone.
    shutil.rmtree(history_folder(project.environ), ignore_errors=True)
    project.end_processes()
