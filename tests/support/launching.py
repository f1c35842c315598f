"""A project with an environment of its own, which is started plainly and under `run`."""

import json
import shutil
import subprocess
from pathlib import Path

from support.doctor import Doctor
from support.environments import write
from support.fixing import snapshot
from support.waiting import wait_until
from wslgpu_doctor.launcher.history import History, history_folder
from wslgpu_doctor.launcher.spares import spares_of, stop_spares


class Project:
    def __init__(self, root, python, environ, *, own_environment=True):
        self.folder = root / "project"
        self.folder.mkdir()
        prefix = root / "env" if own_environment else Path(python).parents[1]
        if own_environment:
            subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
        self.bin, self.site = prefix / "bin", next(prefix.glob("lib/python3.*/site-packages"))
        self.doctor = Doctor({**environ, "PATH": f"{self.bin}:{environ['PATH']}"}, self.folder)

    def write(self, files):
        """A name that begins with site/ or bin/ is the environment's."""
        for name, text in files.items():
            top, _, rest = name.partition("/")
            path = {"site": self.site / rest, "bin": self.bin / rest}.get(top, self.folder / name)
            write(path, text.replace("$PYTHON", str(self.bin / "python")).replace("$PROJECT", str(self.folder)))
            path.chmod(0o755)

    def run(self, *command, **options):
        return self.doctor("run", "--", *command, **options)

    def plain(self, *command, **options):
        return self.doctor(*command, command=[], **options)

    def outcome(self, start, *command, **options):
        """All that a start leaves. The project's files are then as they were before it."""
        before = snapshot(self.folder)
        done = start(*command, **options)
        made = {name: file for name, file in snapshot(self.folder).items() if before.get(name) != file}
        for name in made:
            (self.folder / name).write_bytes(before[name][0]) if name in before else (self.folder / name).unlink()
        made = {name: file for name, file in made.items() if "__pycache__" not in name and ".pytest_cache" not in name}
        return done.returncode, done.stdout, done.stderr, made

    def forget_bytecode(self):
        """Python takes a file for unchanged if its size and its second are the same."""
        for folder in (*self.folder.rglob("__pycache__"), *self.site.rglob("__pycache__")):
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def history(self):
        return History.all_in(history_folder(self.doctor.environment()))[0]

    def spare(self):
        """Waits until there is a spare, or will be none."""
        found = []

        def is_settled():
            found[:] = spares_of(self.history)
            return all(each.state in ("ready", "resting") for each in found)

        wait_until(is_settled, 200)
        return found[0] if found else None

    def learn(self, *command, **options):
        self.outcome(self.run, *command, **options)
        return self.spare()

    @property
    def last_start(self):
        """ "spare", or why it was plain."""
        name, value = next(fact for fact in reversed(self.history.facts) if fact[0] in ("plain", "served"))
        return "spare" if name == "served" else value

    @property
    def notes(self):
        """All that the keepers have said."""
        return json.dumps([value for name, value in self.history.facts if name == "spare"])

    def close(self):
        stop_spares(self.doctor.environment())
