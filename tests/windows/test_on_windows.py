"""Runs tests/on_windows under Wine, in parts that can go side by side."""

import pytest

from support.doctor import REPOSITORY
from support.wine import TOOL

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("tests/on_windows/test_*.py")), ids=lambda file: file.stem)
def test_they_pass(windows, file):
    run = windows("-m", "pytest", "-q", "--tb=short", file, command=["wine", TOOL], timeout=2400)
    assert run.returncode == 0 and " skipped" not in run.stdout, run.stdout
