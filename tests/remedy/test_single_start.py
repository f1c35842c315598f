"""Without the user's word, `speedup` starts a program once, as a plain run does."""

import json
import os
import signal
import subprocess
import sys

import jsonschema
import pytest

from support.binaries import build_cublas, old_modules
from support.environments import write
from support.fixing import FOUR_GIB, said, seen_by, shell_path, snapshot, typed
from support.slow_starts import CASES, CLOCK
from wslgpu_doctor import api

# It clears a folder, takes an item from a queue, and turns its input into predictions.
EFFECTS = """\
import os, shutil, sys
shutil.rmtree("out")
os.mkdir("out")
os.remove("queue/" + min(os.listdir("queue")))
print("ready")
open("out/predictions", "w").write(sys.stdin.read().upper())
"""
JITTED = CLOCK + CASES["small jitted functions"].source.replace("range(24)", "range(8)")


@pytest.fixture
def speedup(tmp_path):
    def speedup(doctor, python, source, *arguments, options=("--yes",), **settings):
        write(tmp_path / "start.py", source)
        doctor.environ["SHELL"], saved = shell_path("bash"), tmp_path / "speedup.json"
        run = doctor("speedup", *options, "-o", saved, "--", python, "start.py", *arguments, **settings)
        return run, json.loads(saved.read_text()) if saved.exists() else None

    return speedup


def outcomes(comparison):
    return {trial["cure"]["code"]: trial["outcome"] for trial in comparison["speedup"]["trials"]}


@pytest.mark.sampled
@pytest.mark.parametrize("options", [(), ("--ready-on", "ready")])
def test_yes_alone_gives_one_whole_run_with_its_input(doctor, speedup, tmp_path, home, options):
    for name in ("out/old", "queue/1", "queue/2"):
        write(tmp_path / name)
    run, comparison = speedup(doctor, sys.executable, EFFECTS, options=("--yes", *options), input="y\nrows\n")
    assert (run.returncode, run.stdout, comparison["speedup"]["starts"]) == (0, "ready\n", 1)
    assert ((tmp_path / "out/predictions").read_text(), os.listdir(tmp_path / "queue")) == ("Y\nROWS\n", ["2"])
    assert (comparison["headline"][:15], snapshot(home)) == ("Nothing to gain", {})


def test_the_function_starts_it_once_too(doctor, tmp_path):
    command = ["sh", "-c", f"echo ran >>{tmp_path}/runs"]
    assert api.speedup(command, environ=doctor.environment()).speedup.starts == 1
    assert (tmp_path / "runs").read_text() == "ran\n"


@pytest.mark.sampled
@pytest.mark.parametrize(("answers", "runs"), [("n\nn\n", 1), ("y\n", 2)])
def test_only_a_yes_to_the_question_that_names_the_risk_allows_more_starts(doctor, speedup, answers, runs):
    with typed(answers) as keyboard:
        run, _ = speedup(doctor, sys.executable, "print('ran')", options=(), stdin=keyboard)
    assert (run.returncode, run.stdout) == (0, "ran\n" * runs)
    assert "taking items from a queue" in " ".join(run.stderr.split())


def test_the_programs_input_is_never_taken_for_an_answer(doctor, speedup):
    run, _ = speedup(doctor, sys.executable, "print('ran')", options=(), input="y\ny\n", start_new_session=True)
    assert (run.returncode, run.stdout, "add --yes" in run.stderr) == (2, "", True)


def test_a_failure_after_ready_is_no_success(doctor, speedup):
    run, _ = speedup(doctor, sys.executable, "print('up'); exit(3)", options=("--yes", "--ready-on", "up"))
    assert (run.returncode, "exited with status 3" in run.stderr) == (2, True)


def test_a_server_runs_until_ctrl_c_and_the_report_then_comes(doctor):
    source = "import time; print('up'); time.sleep(2); print('on'); time.sleep(200)"
    command = ("speedup", "--yes", "--ready-on", "up", "--", "python", "-c", source)
    with doctor.start(*command, start_new_session=True, stdin=subprocess.DEVNULL) as tool:
        assert [tool.stdout.readline() for _ in range(2)] == [b"up\n", b"on\n"]
        os.killpg(tool.pid, signal.SIGINT)
        assert b"Nothing to gain" in tool.communicate()[1]
    assert tool.returncode == 0


@pytest.mark.slow
def test_the_one_start_fills_the_cache_and_no_gain_is_claimed(doctor, speedup, jax_python, home):
    run, comparison = speedup(doctor, jax_python, JITTED)
    assert (outcomes(comparison), comparison["totals"][0]["b"]) == ({"xla-compile": "unmeasured"}, None), run.stderr
    assert len(list(home.glob(".cache/jax/*"))) >= 8
    assert seen_by(doctor, "bash", "-i", "JAX_COMPILATION_CACHE_DIR") == str(home / ".cache/jax")
    jsonschema.validate(comparison, api.json_schema(api.Comparison))
    for format in ("text", "markdown", "html"):
        assert "not measured yet" in said(doctor("show", "speedup.json", "--format", format))


@pytest.mark.slow
def test_a_setting_that_the_program_had_no_use_for_is_not_kept(doctor, speedup, jax_python, home):
    _, comparison = speedup(doctor, jax_python, "pass")
    assert (outcomes(comparison), (home / ".bashrc").exists()) == ({}, False)


@pytest.mark.slow
def test_the_drivers_compiling_is_shared_out_and_kept(gpu_doctor, speedup, tmp_path, home):
    cublas = build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules())
    source = "import ctypes, sys\nprint(ctypes.CDLL(sys.argv[1]).cublasCreate_v2(ctypes.byref(ctypes.c_void_p())))"
    run, comparison = speedup(gpu_doctor, sys.executable, source, cublas, env={"STAND_IN_RATE": "3"})
    assert (run.stdout, outcomes(comparison)) == ("0\n", {"ptx-jit": "unmeasured"}), run.stderr
    assert ("warming on the other cores" in run.stderr, seen_by(gpu_doctor, "bash", "-i")) == (True, FOUR_GIB)
    assert f"{home}/.nv/ComputeCache" in said(gpu_doctor("fix", "--undo"))
