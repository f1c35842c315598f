"""Runs the installed command as a user would."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

COMMAND = [sys.executable, "-m", "wslgpu_doctor"]
# Without these capabilities a file's mode binds root too, and pytest's folders, which are root's own, stay open.
UNPRIVILEGED = (
    ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
)
REPOSITORY = Path(__file__).parents[2]


class Doctor:
    def __init__(self, environ, folder):
        self.environ = environ
        self.folder = folder

    def environment(self, variables=None):
        """A variable set to None is removed."""
        merged = {**self.environ, **(variables or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def __call__(self, *arguments, env=None, text=True, timeout=300, command=COMMAND, **options):
        command = [*command, *map(str, arguments)]
        options.setdefault("cwd", self.folder)
        return self.run(command, env=self.environment(env), text=text, timeout=timeout, **options)

    run = staticmethod(partial(subprocess.run, capture_output=True))

    def start(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder, **options}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], env=self.environment(env), **options)

    def report(self, *arguments, **options):
        run = self(*arguments, "--format", "json", **options)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    def refusal(self, *arguments, **options):
        """The one line of a refusal."""
        run = self(*arguments, **options)
        assert run.returncode == 2, run.stdout + run.stderr
        assert len(run.stderr.splitlines()) == 1, run.stderr
        return run.stderr


def printed_unprivileged(code, *arguments):
    return subprocess.check_output([*UNPRIVILEGED, sys.executable, "-c", code, *arguments], text=True).strip()


def problems(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] != "info"]


def finding(report, code):
    matches = [each for each in report["findings"] if each["code"] == code]
    assert matches, f"no {code} among {[each['code'] for each in report['findings']]}"
    return matches[0]


def stage(report, name, group=None):
    matches = [each for each in report["stages"] if each["name"] == name and group in (None, each["group"])]
    assert matches, f"no {name} among {[(each['group'], each['name']) for each in report['stages']]}"
    return matches[0]
