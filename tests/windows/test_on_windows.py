"""Runs tests/on_windows under Wine, in parts that can go side by side."""

import re

import pytest

from support.doctor import REPOSITORY
from support.wine import TENSORFLOW, TOOL, windows_path

pytestmark = pytest.mark.slow


OLD = {"PROJECT_PYTHON": windows_path(TENSORFLOW)}
# All the awkward programs would take half an hour under Wine, so each Python gets a sample.
RUNS = {
    "no harm": ("test_no_harm.py", {}),
    "causes": ("test_causes.py", {}),
    "a spare's life": ("test_spare_life.py", {}),
    "a spare's result": ("test_spare.py", {"PART": "1/8"}),
    "a spare's result on Python 3.7": ("test_spare.py", {"PART": "5/8", **OLD}),
}


@pytest.mark.parametrize("name", RUNS)
def test_they_pass(windows, name):
    file, variables = REPOSITORY / "tests/on_windows" / RUNS[name][0], RUNS[name][1]
    options = {
        "command": ["wine", TOOL, "-m", "pytest", "-q", "-rfEs", "--tb=short"],
        "env": variables,
        "timeout": 1200,
    }
    run = windows(file, **options)
    # Under load, Wine now and then loses a process for good. A fault of the tool's would come again.
    if "TimeoutExpired" in run.stdout or "it never happened" in run.stdout:
        failed = re.findall(r"(?m)^(?:FAILED|ERROR) .*?::(\w+(?:\[.*?\])?)", run.stdout)
        run = windows(*(f"{windows_path(file)}::{each}" for each in failed), **options)
    assert run.returncode == 0 and " skipped" not in run.stdout, run.stdout
