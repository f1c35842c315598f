"""What `run` does beside the spare: variables for one command, reading ahead, and warming."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.awkward_programs import SLOW
from support.binaries import build_cublas, old_modules
from support.environments import write
from support.slow_starts import slow_mount
from support.waiting import wait_until
from wslgpu_doctor.launcher import local_copy
from wslgpu_doctor.launcher.history import History
from wslgpu_doctor.launcher.prefetch import blocks
from wslgpu_doctor.plumbing.launchers import program_words

MIB = 1 << 20
SHOWING = "import heavy, json, os; print(json.dumps(dict(os.environ)))"
# Holds the file open for a while, and reads none of it.
HOLDING = 'exec 3<"$1"; sleep "$2"'


def added(project, *options, script="main.py", **more):
    plain, under = (
        project.plain("python", script, **more),
        project.doctor("run", *options, "--", "python", script, **more),
    )
    return dict(json.loads(under.stdout).items() - json.loads(plain.stdout).items())


def evicted(path, size=40 * MIB):
    with open(path, "wb") as file:
        file.write(bytes(size))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    os.utime(path, (0, 0))
    return path


def resident(path):
    return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "--output", "RES", path]))


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("python train.py --lr 3", "python train.py"),
        ("python -X utf8 -u train.py other.py", "python -X utf8 -u train.py"),
        ("python -m pytest tests/test_a.py", "python -m pytest"),
        ("uv run --with torch train.py -x", "uv run --with torch train.py"),
        ("uv run pytest -x", "uv run pytest"),
        ("env TOKEN=a python -c a=1 b", "env python -c a=1"),
        ("./server -m model.gguf", "./server"),
        ("bash train.sh 3", "bash train.sh"),
        ("timeout 9m nice python train.py 3", "timeout 9m nice python train.py"),
        ("torchrun --nproc-per-node 2 train.py 3", "torchrun --nproc-per-node 2 train.py"),
        ("accelerate launch train.py 3", "accelerate launch train.py"),
        ("py -3.11 train.py 3", "py -3.11 train.py"),
        ("cmd /C train.bat 3", "cmd /C train.bat"),
        ("powershell -File train.ps1 3", "powershell -File train.ps1"),
    ],
)
def test_a_command_is_known_by_its_program(command, program):
    assert program_words(command.split()) == program.split()


def test_caches_last_for_this_command_and_no_shell_file_is_touched(project, home):
    project.write({"main.py": SHOWING, "site/jax/__init__.py": "", "site/triton/__init__.py": ""})
    expected = {"JAX_COMPILATION_CACHE_DIR": f"{home}/.cache/jax", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert added(project) == expected
    project.spare()
    assert (added(project), project.last_start) == (expected, "spare")
    assert sorted(path.name for path in home.iterdir()) == [".cache", ".local"]
    assert added(project, env={"JAX_COMPILATION_CACHE_DIR": home / "mine"}).keys() == {list(expected)[1]}


def test_a_package_that_is_installed_later_gets_its_cure(project):
    project.write({"main.py": SHOWING})
    assert added(project) == {}
    project.write({"site/jax/__init__.py": ""})
    assert "JAX_COMPILATION_CACHE_DIR" in added(project)


@pytest.mark.slow
def test_a_trade_off_is_remembered_for_one_command_until_an_undo(project):
    project.write({"main.py": SHOWING, "other.py": SHOWING})
    assert added(project, "--allow", "network-wait") == added(project) == {"HF_HUB_OFFLINE": "1"}
    assert (added(project, script="other.py"), "network-wait" in project.doctor("run", "--list").stdout) == ({}, True)
    assert "trade-offs of 1 command" in project.doctor("fix", "--undo").stdout
    assert added(project) == {}


def test_the_bytecode_of_what_it_imports_is_kept(project):
    project.write(
        {"site/unused.py": "", "mine.py": "", "main.py": "import heavy, mine, sys; print(sys.dont_write_bytecode)"}
    )
    project.learn("python", "main.py", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert project.run("python", "main.py", env={"PYTHONDONTWRITEBYTECODE": "1"}).stdout == "True\n"
    assert [path.parts[-3] for path in project.folder.parent.rglob("*.pyc")] == ["heavy"]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name the program"),
        (("--", "no-such-program"), "there is no such command"),
        (("--", "plain.py"), "`wslgpu-doctor run -- python plain.py`"),
        (("--allow", "nothing", "--", "true"), "nothing"),
        (("--list", "true"), "take no command"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_history(project, home, arguments, message):
    write(project.folder / "plain.py")
    assert (message in project.doctor.refusal("run", *arguments), list(home.iterdir())) == (True, [])


def test_a_home_that_cannot_be_written_means_a_plain_start(project):
    assert project.run("python", "main.py", env={"HOME": "/proc/none"}).stdout == "done\n"


@pytest.mark.sampled
@pytest.mark.parametrize("path", ["", "lib", ":lib"])
def test_the_users_own_path_is_as_it_was(project, path):
    project.write({"main.py": "import heavy, os, sys; print(ascii(os.environ['PYTHONPATH']), sys.path)"})
    for _ in range(2):
        shown = [start("python", "main.py", env={"PYTHONPATH": path}).stdout for start in (project.run, project.plain)]
        assert shown[0] == shown[1]
        project.spare()
    assert project.last_start == "spare"


def test_it_serves_a_script_through_uv(project):
    project.write({"main.py": "import heavy, os; print(os.getenv('PYTHONPATH'))"})
    command = ("uv", "run", "--offline", "--no-project", "--python", project.bin / "python", "main.py")
    project.learn(*command)
    assert (project.run(*command).stdout, project.last_start) == ("None\n", "spare")


def test_a_native_programs_model_is_read_ahead_while_its_arguments_name_it(project):
    model, other = (evicted(project.folder / name) for name in ("a.gguf", "b.gguf"))
    if resident(model):
        pytest.skip("needs a file system whose pages can be dropped")
    project.write({"serve": f"#!/bin/sh\n{HOLDING}"})
    project.run("./serve", model.name, 2)
    assert (resident(model), "40 MiB in 1 file" in project.doctor("run", "--list").stdout) == (0, True)
    with project.doctor.start("run", "--", "./serve", model.name, 60, start_new_session=True) as tool:
        wait_until(lambda: resident(model) == 40 * MIB)
        os.killpg(tool.pid, 9)
    evicted(model)
    project.run("./serve", other.name, 2)
    assert (resident(model), resident(other)) == (0, 0)


def test_a_spares_model_is_noted_and_a_checkpoint_that_it_writes_is_not(project):
    model = evicted(project.folder / "model.safetensors", 2 * MIB)
    holding = "import heavy, sys, time\nif sys.argv[1:]:\n    a, b = open('model.safetensors'), open('out.pt', 'wb')\n"
    project.write({"main.py": holding + "    b.write(bytes(1 << 21)); time.sleep(2)"})
    project.learn("python", "main.py")
    project.run("python", "main.py", "load")
    assert (project.last_start, project.history.last("files")) == ("spare", [[str(model), False]])


def test_reading_ahead_keeps_within_the_free_memory(tmp_path):
    files = [str(evicted(tmp_path / name, 20 * MIB)) for name in "abc"]
    found = [(Path(path).name, offset // MIB, size // MIB) for path, offset, size in blocks(files, 30 * MIB)]
    assert found == [("a", 0, 16), ("a", 16, 4), ("b", 0, 4)]


@pytest.mark.slow
def test_a_model_on_a_slow_mount_is_offered_a_local_copy(project, tmp_path, torch_python):
    hub = tmp_path / "hub"
    for name in ("used", "other"):
        evicted(write(hub / f"models--a--{name}/blobs/1f"), 2 * MIB)
    reading = (
        "import glob, os, time; hub = os.environ['HF_HUB_CACHE']; file = open(hub + '/models--a--used/blobs/1f')\n"
    )
    project.write(
        {"main.py": reading + "time.sleep(2); print(hub, len(file.read()), len(glob.glob(hub + '/*/blobs/*')))"}
    )
    with slow_mount(torch_python, hub, tmp_path / "mount", 1e9) as mounted:
        if not mounted:
            pytest.skip("needs FUSE")
        variables = {"HF_HUB_CACHE": tmp_path / "mount"}
        remote = project.run("python", "main.py", env=variables).stdout.split()
        assert "--allow weight-loading" in " ".join(project.doctor("run", "--list").stdout.split())
        copying = project.doctor("run", "--allow", "weight-loading", "--", "python", "main.py", env=variables)
        again = project.run("python", "main.py", env=variables)
    assert ("copying 2 MiB" in copying.stderr, again.stderr, again.stdout) == (True, "", copying.stdout)
    assert ("/.cache/wslgpu-doctor/" in again.stdout, again.stdout.split()[1:]) == (True, remote[1:])
    assert again.stdout.split()[0] in project.doctor("fix", "--undo").stdout


@pytest.mark.slow
def test_it_warms_beside_a_program_that_waits_for_the_driver(gpu_doctor, tmp_path):
    """Alone, the program would take 20 modules of 3 s."""
    cublas = build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules())
    create = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).cublasCreate_v2(ctypes.byref(ctypes.c_void_p())))"
    slowly = ("sh", "-c", 'STAND_IN_RATE=15 exec "$@"', "-", sys.executable, "-c", create, cublas)
    assert gpu_doctor("run", "--", *slowly, timeout=45).stdout == "0\n"


@pytest.mark.sampled
@pytest.mark.parametrize("tool", [("trace",), ("speedup", "--yes")], ids=" ".join)
def test_trace_and_speedup_end_by_offering_it_with_the_seconds(project, tool):
    project.write({"site/heavy/__init__.py": SLOW * 20})
    last = " ".join(project.doctor(*tool, "--", "python", "main.py").stderr.split())
    assert 2.5 <= float(re.fullmatch(r".*et up to (.*) s back: wslgpu-doctor run -- python main.py", last)[1]) < 30


@pytest.mark.sampled
@pytest.mark.parametrize("command", [("python", "own.py"), ("sh", "-c", "python main.py; true")], ids=" ".join)
def test_it_is_not_offered_where_it_would_not_help(project, command):
    project.write({"site/heavy/__init__.py": SLOW * 15, "mine.py": SLOW * 15, "own.py": "import mine"})
    assert "wslgpu-doctor run" not in project.doctor("trace", "--", *command).stderr


def test_it_is_not_offered_for_a_program_that_fails(project):
    project.write({"site/heavy/__init__.py": SLOW * 15, "main.py": "import heavy; raise SystemExit(3)"})
    assert "wslgpu-doctor run" not in project.doctor("trace", "--", "python", "main.py").stderr


def test_the_offer_holds_a_long_command_whole(project):
    project.write({"site/heavy/__init__.py": SLOW * 15})
    command = "python main.py --epochs 10 --batch-size 32 --learning-rate 0.001"
    assert project.doctor("trace", "--", *command.split()).stderr.endswith(f"wslgpu-doctor run -- {command}\n")


@pytest.mark.slow
def test_a_launchers_own_imports_are_offered_and_not_put_down_to_a_line_of_the_script(project):
    launcher = "#!$PYTHON\nimport slower, subprocess, sys; subprocess.run([sys.executable, 'main.py'])"
    files = {"bin/torchrun": launcher, "site/slower/__init__.py": "import time; time.sleep(4)"}
    project.write(files | {"site/torch/__init__.py": "import time; time.sleep(1)", "main.py": "import torch"})
    report = project.doctor("trace", "--", "torchrun").stderr
    assert report.endswith("wslgpu-doctor run -- torchrun\n") and "main.py:1" not in report.partition("Start-up")[2]


def test_a_copy_that_fails_leaves_nothing_behind(tmp_path, home, monkeypatch):
    blob = write(tmp_path / "hub/models--a--b/blobs/1f", "weights")
    os.mkfifo(blob.with_name("pipe"))
    monkeypatch.setattr(local_copy, "_is_remote", lambda path, _: "hub" in path.parts)
    history, said = History(tmp_path / "history"), []
    history.add(files=[[str(blob), False]])
    assert local_copy.local_copy(history, {"HOME": str(home)}, said.append) == {}
    assert ("could not be copied" in said[-1], list(home.glob(".cache/wslgpu-doctor/history/*"))) == (True, [])
