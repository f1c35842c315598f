"""What a finding says of the user's own code, in real programs."""

import json
import sys

import pytest

from support.doctor import finding
from support.environments import write
from support.slow_starts import Case, run_traced

BUSY = "import time\nuntil = time.time() + 2\nwhile time.time() < until: pass\n"


def traced(doctor, source):
    write(doctor.folder / "train.py", source)
    site = doctor.folder / "site-packages"
    run = doctor("trace", "-o", "report.json", "--", sys.executable, "train.py", env={"PYTHONPATH": site})
    assert run.returncode == 0, run.stderr
    return json.loads((doctor.folder / "report.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", "import other\n"])
def test_each_costly_package_is_put_down_to_the_import_that_pulls_it_in(doctor, tmp_path, more):
    for name, source in (("front", "import heavy, bulky"), ("heavy", BUSY), ("bulky", BUSY), ("other", BUSY)):
        write(tmp_path / f"site-packages/{name}/__init__.py", source)
    found = finding(traced(doctor, f"import os\nimport front\n{more}"), "slow-import")
    (pulled,) = (line for line in found["details"] if line.startswith("front at train.py:2 pulls in "))
    assert ("heavy" in pulled, "bulky" in pulled, "other" in pulled) == (True, True, False)
    assert ("where it is needed" in found["remedies"][0]["text"]) == bool(more)


@pytest.mark.slow
def test_a_spawned_worker_is_placed_at_the_line_that_waits_for_it(doctor, tmp_path):
    write(tmp_path / "site-packages/work.py", f"def run():\n    exec({BUSY!r}, {{}})")
    source = """\
import multiprocessing, work
if __name__ == "__main__":
    (worker := multiprocessing.get_context("spawn").Process(target=work.run)).start()
    worker.join()
"""
    assert max(traced(doctor, source)["stalls"], key=lambda stall: stall["seconds"])["location"] == "train.py:4"


@pytest.mark.slow
def test_a_baton_that_the_program_waits_for_itself_has_its_path(tmp_path, torch_python):
    source = (
        "from torch.utils.file_baton import FileBaton\nopen('a.lock', 'w').close()\nbegin()\nFileBaton('a.lock').wait()"
    )
    found = run_traced(Case("lock-wait", "", source, stop_after=4), tmp_path, torch_python).findings["lock-wait"]
    assert (found["subject"].endswith(f"{tmp_path.name}/a.lock"), found["recurs"]) == (True, "every-start")
