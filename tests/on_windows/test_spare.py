"""A start from a spare leaves the output, the exit status and the files of a plain one."""

import json
import os
import re
import shutil

import pytest

from support.awkward_programs import CASES, SPARE
from support.waiting import wait_until
from wslgpu_doctor.launcher.history import History, history_folder

RUN = ("run", "--allow", "slow-import", "--")
# These need a shell, a #! line or a call that only Linux has.
LINUX_ONLY = re.compile(r"""bin/|/bin|#!|env \||pthread_|os\.wait|'fork'|"fork"|\\udcff|'touch'|'env'|LANG|\.so\b""")
PORTABLE = [name for name, case in CASES.items() if not case.shell and not LINUX_ONLY.search(repr(case))]
# Here a DLL is taken to read every variable, so any change to one means a plain start.
PLAIN_HERE = "variable"
# PART=1/3 runs the first third.
NUMBER, PARTS = map(int, os.environ.get("PART", "1/1").split("/"))


def history(project):
    return History.all_in(history_folder(project.environ))[0]


def wait_for_spare(project):
    """Its keeper has the last word, whether it has one or not."""
    wait_until(lambda: notes(project) != "[]" or not any(history_folder(project.environ).glob("*.socket")))


def last_start(project):
    name, value = next(fact for fact in reversed(history(project).facts) if fact[0] in ("plain", "served"))
    return SPARE if name == "served" else value


def notes(project):
    return json.dumps([value for name, value in history(project).facts if name == "spare"])


def outcome(project, command, **options):
    """All that a start leaves. The project's files are then as they were before it."""

    def files():
        return {
            path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file() and path.suffix != ".pyc"
        }

    # Python takes a file for unchanged if its size and its second are the same.
    for folder in (*project.folder.rglob("__pycache__"), *project.environment.rglob("__pycache__")):
        shutil.rmtree(folder, ignore_errors=True)
    before, done = files(), project.plain(command, **options)
    made = {path: content for path, content in files().items() if before.get(path) != content}
    for path in made:
        path.write_bytes(before[path]) if path in before else path.unlink()
    return *done, made


@pytest.mark.parametrize("name", PORTABLE[NUMBER - 1 :: PARTS])
def test_no_difference(project, name):
    case, run = CASES[name], [*project.tool, *RUN]
    project.write(case.all_files)
    command, options = [project.python, *case.command[1:]], {"input": case.stdin.encode()}
    assert outcome(project, [*run, *command], **options) == outcome(project, command, **options)
    wait_for_spare(project)
    project.write(case.edits)
    command, options = [*command, *case.arguments], options | {"env": case.variables}
    assert outcome(project, [*run, *command], **options) == outcome(project, command, **options)
    if case.expected != SPARE:
        assert last_start(project) != SPARE
    else:
        assert last_start(project) == SPARE or PLAIN_HERE in last_start(project) + notes(project), notes(project)
