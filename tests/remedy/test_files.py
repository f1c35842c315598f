"""Whatever the files are like and whatever happens meanwhile, nothing is lost."""

import os
import subprocess
import sys

import pytest

from support.caps import files_up_to
from support.fixing import FOUR_GIB, said, seen_by, shell_path, snapshot

FIX = ("fix", "--cache-size", "4G")
# The real command, killed just before its Nth change to the file system.
KILLED = """
import os, runpy, signal, sys
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(os.environ["HOME"]):
        left -= event == "os.rename" or os.path.exists(arguments[0])
        if left == 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
runpy.run_module("wslgpu_doctor", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def bash_files(doctor, home):
    doctor.environ["SHELL"] = shell_path("bash")
    (home / ".bashrc").write_bytes(b"A=1")
    (home / ".profile").write_bytes(b"B=2\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "content", [b"", b"A=1\r\nB=2\r\n", b"A=1\r\nB=2", b"# caf\xe9\n", b"\xef\xbb\xbf# x\n", b"A=1 \\\n", b"A=1\n\n\n"]
)
def test_any_file_works_and_comes_back_byte_for_byte(doctor, home, content):
    (home / ".bashrc").write_bytes(content)
    (home / ".bashrc").chmod(0o640)
    before = snapshot(home)
    said(doctor("fix", "--cache-size", "1G"))
    said(doctor(*FIX))
    fixed = (home / ".bashrc").read_bytes()
    assert seen_by(doctor, "bash", "-i") == FOUR_GIB
    assert fixed.startswith(content)
    assert fixed.count(b"\r\n") == (fixed.count(b"\n") if b"\r\n" in content else 0)
    said(doctor("fix", "--undo"))
    assert snapshot(home) == before


@pytest.mark.sampled
@pytest.mark.parametrize("target", ["dotfiles/rc", "dotfiles/not-there-yet", ".profile"])
def test_links_stay_links(doctor, home, target):
    (home / "dotfiles").mkdir()
    (home / ".bashrc").rename(home / "dotfiles/rc")
    (home / ".bashrc").symlink_to(target)
    before = snapshot(home)
    said(doctor(*FIX))
    assert (home / target).read_text().count(FOUR_GIB) == 1
    said(doctor("fix", "--undo"))
    assert snapshot(home) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(doctor, home):
    os.chown(home / ".bashrc", 1234, 5678)
    said(doctor(*FIX))
    assert ((home / ".bashrc").stat().st_uid, (home / ".bashrc").stat().st_gid) == (1234, 5678)


def test_undo_keeps_later_edits_even_in_a_file_that_fix_made(doctor, home):
    (home / ".profile").unlink()
    said(doctor(*FIX))
    for name in (".bashrc", ".profile"):
        (home / name).write_bytes(b"X=1\n" + (home / name).read_bytes() + b"Y=2\n")
    said(doctor("fix", "--undo"))
    assert (home / ".bashrc").read_bytes() == b"X=1\nA=1\nY=2\n"
    assert (home / ".profile").read_bytes() == b"X=1\nY=2\n"
    assert said(doctor("fix", "--undo")) == "There is nothing to undo."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: path.chmod(0o444), ".profile is read-only"),
        (lambda path: os.link(path, path.with_name("twin")), "hard links"),
        (lambda path: path.write_text("A=1\n", encoding="utf-16"), "UTF-16"),
        (lambda path: path.write_text("A=1\n# >>> wslgpu-doctor >>>\nB=2\n"), ".profile:2 is a wslgpu-doctor marker"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
        (lambda path: os.truncate(path, 17 * 2**20), "larger than 16 MiB"),
    ],
)
def test_one_file_that_cannot_be_edited_stops_all(doctor, home, spoil, reason):
    spoil(home / ".profile")
    before = snapshot(home)
    assert reason in doctor.refusal(*FIX)
    assert reason in doctor.refusal(*FIX, "--dry-run")
    assert snapshot(home) == before


def test_a_write_that_runs_out_of_room_changes_nothing(doctor, home):
    (home / ".profile").write_bytes(b"#" * 4000 + b"\n")
    before = snapshot(home)
    assert "nothing was changed" in doctor.refusal(*FIX, **files_up_to(4096))
    assert snapshot(home) == before
    assert not (home / ".local").exists()


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("arguments", [FIX, ("fix", "--undo")])
def test_a_kill_at_any_step_can_be_undone(doctor, home, arguments, step):
    before = snapshot(home)
    if "--undo" in arguments:
        said(doctor(*FIX))
    run = subprocess.run([sys.executable, "-c", KILLED, str(step), *arguments], env=doctor.environment())
    assert run.returncode == -9
    assert (home / ".bashrc").read_bytes().startswith(b"A=1")
    said(doctor("fix", "--undo"))
    assert snapshot(home) == before


@pytest.mark.slow
def test_runs_at_once_leave_one_block_and_one_size(doctor, home):
    before = snapshot(home)
    runs = [doctor.start("fix", "--cache-size", size) for size in ("1G", "2G", "3G", "4G")]
    errors = [run.communicate()[1] for run in runs]
    # A run may see a later run's size when it checks, and says so.
    assert all(not error or b"does not reach" in error for error in errors)
    assert (home / ".bashrc").read_text().count("CUDA_CACHE_MAXSIZE") == 1
    assert seen_by(doctor, "bash", "-i") == seen_by(doctor, "bash", "-l") != ""
    said(doctor("fix", "--undo"))
    assert snapshot(home) == before
