import json
import shutil

import platformdirs
import pytest

from support.doctor import REPOSITORY
from support.fixing import said, snapshot
from wslgpu_doctor.remedy.record import recorded_limit
from wslgpu_doctor.system.folders import record_path

# What the first release wrote. Every later one must undo it, so these files never change.
SCHEMA_1 = REPOSITORY / "tests/data/fix-record-1"
FILES = json.loads((SCHEMA_1 / "home.json").read_text())


@pytest.fixture
def record(home):
    """A home folder that was fixed under schema 1."""
    for name, text in FILES["after"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())
    path = home / ".local/state/wslgpu-doctor/fix.json"
    path.parent.mkdir(parents=True)
    shutil.copyfile(SCHEMA_1 / "fix.json", path)
    return path


def test_a_schema_1_fix_is_undone(doctor, home, record):
    assert "Restored 4 files" in said(doctor("fix", "--undo"))
    assert {name: content.decode() for name, (content, _) in snapshot(home).items()} == FILES["before"]
    assert (home / ".config").is_dir()
    assert not (home / ".config/fish").exists()


def test_the_limit_is_that_of_the_latest_block_still_there(doctor, home, record):
    environ = doctor.environment()
    assert recorded_limit(environ) == 4 * 2**30
    assert recorded_limit(environ, str(home / "envs/tf")) == 2 * 2**30
    for name in (".bashrc", ".profile", ".config/fish/config.fish"):
        (home / name).write_text("# written anew\n")
    assert recorded_limit(environ) == 2 * 2**30
    shutil.rmtree(home / "envs")
    assert recorded_limit(environ) is None
    assert said(doctor("fix", "--undo")).startswith("There is nothing to undo. ! ~/envs/tf is gone.")
    assert not record.exists()


def test_without_its_record_undo_still_finds_the_shells_blocks(doctor, home, record):
    record.unlink()
    said(doctor("fix", "--undo"))
    assert (home / ".profile").read_bytes().decode() == FILES["before"][".profile"]
    assert (home / ".config/fish/config.fish").read_bytes() == b""


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"schema": 99, "other": 1}', "upgrade"),
        (b'{"schema": 1, "edi', "damaged"),
        (b"[]", "damaged"),
        (b"", "damaged"),
    ],
)
def test_an_unreadable_record_stops_fix_and_nothing_else(doctor, home, record, content, reason):
    record.write_bytes(content)
    before = snapshot(home)
    assert reason in doctor.refusal("fix", "--undo")
    assert snapshot(home) == before
    assert recorded_limit(doctor.environment()) is None


@pytest.mark.parametrize("state", ["", "/elsewhere/state"])
def test_records_are_in_the_platforms_state_folder(monkeypatch, home, state):
    environ = {"HOME": str(home), "XDG_STATE_HOME": state}
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    assert record_path(environ).parent == platformdirs.user_state_path("wslgpu-doctor")
