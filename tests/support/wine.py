"""Runs the tool on Windows Python under Wine, in a prefix of its own, with the stand-in driver."""

import contextlib
import filecmp
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import psutil
import pytest

from support.doctor import REPOSITORY, Doctor

BUILT = (REPOSITORY / ".envs/windows").resolve()
SOURCES = Path(__file__).parent
COMPILER = "x86_64-w64-mingw32-gcc"
# .ci/windows made the prefix for this user.
USER = "Taro 山田"
HUNG = "Hung under Wine:"
TOOL, TENSORFLOW, TORCH = (BUILT / name / "python.exe" for name in ("tool", "tensorflow", "torch"))


def windows_path(path):
    before, on_c, after = str(path).partition("/drive_c/")
    return (f"C:/{after}" if on_c else f"Z:{before}").replace("/", "\\")


def build_dll(path, source="int nothing;", modules=(), *more):
    """One that Wine can load, with made-up GPU code."""
    if modules:
        numbers = ",".join(map(str, b"".join(modules)))
        source += f'\n__asm__(".section .nv_fatb,\\"dr\\"\\n.balign 8\\n.byte {numbers}\\n.text");'
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [COMPILER, "-w", "-shared", "-static", f"-I{SOURCES}", "-xc", "-", *more, "-lpthread", "-o", path]
    subprocess.run(command, input=source.encode(), check=True)
    return path


def require_set_up():
    if not (shutil.which("wine") and shutil.which(COMPILER) and (BUILT / "tool/.holds").exists()):
        pytest.skip("needs Wine, MinGW and .envs/windows, which .ci/windows installs")
    installed = BUILT / "tool/Lib/site-packages/wslgpu_doctor"
    for top, copy in ((REPOSITORY / "wslgpu_doctor", installed), (REPOSITORY / "probes", installed / "probes")):
        for file in top.rglob("*.py"):
            other = copy / file.relative_to(top)
            assert other.exists() and filecmp.cmp(file, other, shallow=False), f"{file} is new: run .ci/windows"


class Wine(Doctor):
    """Its prefix has a registry and a server of its own, and links to the files of the built one."""

    def __init__(self, prefix):
        shutil.copytree(BUILT / "prefix", prefix, symlinks=True, copy_function=_link_unless_registry)
        self.prefix, self.profile = prefix, prefix / "drive_c/users" / USER
        environ = {
            "PATH": os.environ["PATH"],
            "HOME": prefix,
            "USER": USER,
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": prefix,
            "WINEDEBUG": "-all",
            # Without Mono, Gecko, menus and the debugger, and with conda's real C runtime.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase=n,b",
        }
        super().__init__(environ, self.profile)

    def boot(self):
        """The services start here, away from any pipe that they would hold open. An idle server ends by itself."""
        log, environ = self.prefix / "boot.log", {**self.environment(), "WINEDEBUG": "-all,err+all"}
        with log.open("wb") as file:
            options = {"env": environ, "timeout": 120, "stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            # Nothing of the tool's runs here, so a second try hides none of its faults.
            for _ in range(2):
                commands = (["wineserver", "-p120"], ["wine", "cmd", "/c", "exit"])
                if all(subprocess.run(command, **options).returncode == 0 for command in commands):
                    return
                self.shut_down()
        pytest.fail(f"Wine does not boot: {log.read_text(errors='replace')}")

    def shut_down(self):
        for option in ("--kill", "--wait"):
            subprocess.run(["wineserver", option], env=self.environment(), timeout=60)

    def __call__(self, *arguments, command=("wine", TOOL, "-m", "wslgpu_doctor"), **options):
        words = [windows_path(word) if isinstance(word, Path) else word for word in arguments]
        return super().__call__(*words, command=command, **options)

    @staticmethod
    def run(command, *, timeout, text, input="", encoding="utf-8", **options):
        """To the command's end, not its output's: every process that it leaves under Wine holds standard error."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, **pipes, **options) as process:
            data, deadline, has_ended = input.encode(), time.monotonic() + timeout, False
            while True:
                try:
                    output = process.communicate(data, timeout=1)
                    break
                except subprocess.TimeoutExpired as so_far:
                    data, output = None, (so_far.stdout or b"", so_far.stderr or b"")
                if has_ended:
                    break
                has_ended = process.poll() is not None
                if time.monotonic() > deadline:
                    process.kill()
                    pytest.fail(f"{HUNG} {command} has run for {timeout} s, and has printed {output}")
        texts = (each.decode(encoding, "backslashreplace").replace("\r\n", "\n") for each in output)
        return subprocess.CompletedProcess(command, process.returncode, *texts)

    def python(self, code, *arguments, python=TOOL, **options):
        """What the code prints as JSON."""
        run = self("-c", code, *arguments, command=["wine", python], **options)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    def in_cmd(self, line, **options):
        """As if typed, which differs from a batch file in what a percent sign means."""
        return self("-c", "import os, sys; os.system(sys.argv[1])", line, command=["wine", TOOL], **options)

    def processes(self):
        """The command lines of those that run in this prefix, as Linux sees them."""
        return [" ".join(each.info["cmdline"] or ()) for each in self._members()]

    def _members(self):
        found = psutil.process_iter(["cmdline", "environ"])
        return [each for each in found if (each.info["environ"] or {}).get("WINEPREFIX") == str(self.prefix)]

    @contextlib.contextmanager
    def kept_awake(self):
        """Wine reads another process's memory under SIGSTOP, and now and then leaves its other threads stopped.

        It suspends a thread by another signal, so this hides no fault of the tool's.
        """
        done = threading.Event()

        def watch():
            stopped = set()
            while not done.wait(2):
                earlier, stopped = stopped, {each.pid for each in self._members() if _has_stopped_thread(each.pid)}
                for pid in earlier & stopped:
                    with contextlib.suppress(OSError):
                        os.kill(pid, signal.SIGCONT)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _has_stopped_thread(pid):
    with contextlib.suppress(OSError):
        return any(b") T " in path.read_bytes() for path in Path(f"/proc/{pid}/task").glob("*/stat"))


def _link_unless_registry(source, copy):
    (os.symlink if "/drive_c/" in source else shutil.copy2)(source, copy)
