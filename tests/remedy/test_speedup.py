"""`speedup --repeatable` on real programs, with the stand-in driver where one compiles PTX."""

import json
import os
import signal
import subprocess
import sys

import jsonschema
import pytest

from support.binaries import build_cublas, old_modules
from support.doctor import COMMAND
from support.environments import make_venv, write
from support.fixing import FOUR_GIB, said, seen_by, shell_path, snapshot, typed
from support.slow_starts import CASES, CLOCK, HUB, cached_model
from support.waiting import wait_until
from wslgpu_doctor import api

JITTED = CLOCK + CASES["small jitted functions"].source.replace("range(24)", "range(8)")
CREATE = "import ctypes, sys\nassert not ctypes.CDLL(sys.argv[1]).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))\n"


@pytest.fixture
def speedup(tmp_path, home):
    (home / ".bashrc").write_text("alias ll='ls -l'")

    def speedup(doctor, python, source, *arguments, options=("--yes",), **settings):
        """The run, and its comparison."""
        (tmp_path / "start.py").write_text(source)
        doctor.environ["SHELL"], saved = shell_path("bash"), tmp_path / "speedup.json"
        run = doctor("speedup", "--repeatable", *options, "-o", saved, "--", python, "start.py", *arguments, **settings)
        return run, json.loads(saved.read_text()) if saved.exists() else None

    return speedup


def outcomes(comparison):
    return {trial["cure"]["code"]: trial["outcome"] for trial in comparison["speedup"]["trials"]}


def own_files(home):
    return {name: each for name, each in snapshot(home).items() if not name.startswith((".cache/", ".nv/"))}


@pytest.fixture
def bare_package(tmp_path):
    """An environment with a package that takes seconds to compile, and its folder."""
    python, package = tmp_path / "env/bin/python", make_venv(tmp_path / "env") / "heavy"
    package.mkdir()
    body = "".join(f"def f{n}(x): return [x + {n} for _ in range(3)] if x else {{'a': x}}\n" for n in range(3000))
    for number in range(16):
        (package / f"part{number}.py").write_text(body)
    (package / "__init__.py").write_text("".join(f"from . import part{number}\n" for number in range(16)))
    return python, package


def test_a_quick_program_has_nothing_to_gain_and_nothing_changes(doctor, speedup, home):
    before = snapshot(home)
    run, comparison = speedup(doctor, sys.executable, "print('ran')")
    assert (run.returncode, run.stdout, comparison["speedup"]["starts"]) == (0, "ran\nran\n", 2)
    assert comparison["headline"].startswith("Nothing to gain")
    assert snapshot(home) == before


def test_the_function_returns_the_same_comparison(doctor):
    comparison = api.speedup([sys.executable, "-c", ""], repeatable=True, environ=doctor.environment())
    assert (comparison.speedup.starts, comparison.headline[:15]) == (2, "Nothing to gain")


def test_a_gain_that_a_second_start_has_anyway_is_not_claimed(doctor, speedup):
    source = "import os, time\nif not os.path.exists('made'): time.sleep(3); open('made', 'w')"
    _, comparison = speedup(doctor, sys.executable, source)
    assert comparison["headline"].startswith("Nothing to gain: the first start took")
    assert outcomes(comparison) == {}


@pytest.mark.sampled
@pytest.mark.parametrize("source", ["pipe", "late pipe", "file"])
def test_every_start_gets_the_whole_input(doctor, tmp_path, source):
    rows, script = write(tmp_path / "rows", "a\n" * 100_000), "import sys; print(len(sys.stdin.read()))"
    feed = {"pipe": f"cat {rows} |", "late pipe": f"(sleep 2; cat {rows}) |", "file": f"<{rows}"}[source]
    shell = ["sh", "-c", f'{feed} "$@"', "sh", *COMMAND]
    run = doctor("speedup", "--repeatable", "--yes", "--", "python", "-c", script, command=shell)
    assert (run.returncode, run.stdout) == (0, "200000\n200000\n")


def test_what_an_earlier_start_wrote_does_not_keep_the_next_from_being_stopped(doctor, speedup):
    source = "import time\nopen('early.pt', 'w').close()\nprint('ready')\ntime.sleep(200)"
    run, _ = speedup(doctor, sys.executable, source, options=("--yes", "--ready-on", "ready"), timeout=60)
    assert (run.returncode, run.stdout) == (0, "ready\nready\n")


@pytest.mark.slow
def test_a_cure_whose_gain_shows_under_another_cause_is_kept(doctor, speedup, jax_python):
    # Its compiling is new each time, so only the wait gains.
    waits = "time.sleep(0 if 'JAX_COMPILATION_CACHE_DIR' in os.environ else 12)\n"
    ever_new = CLOCK + waits + JITTED.replace("x @ x + step", "x @ x + step + os.getpid()")
    _, comparison = speedup(doctor, jax_python, ever_new)
    assert outcomes(comparison) == {"xla-compile": "gained"}
    assert seen_by(doctor, "bash", "-i", "JAX_COMPILATION_CACHE_DIR").endswith("/.cache/jax")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("raise SystemExit(3)", (), "exited with status 3 before any cure"),
        ("", ("--ready-on", "serving"), "ended without becoming ready"),
        ("", ("--allow", "network"), "there is no finding 'network'"),
    ],
)
def test_what_cannot_be_timed_is_refused(doctor, speedup, source, options, words):
    run, _ = speedup(doctor, sys.executable, source, options=("--yes", *options))
    assert (run.returncode, words in run.stderr.splitlines()[-1]) == (2, True), run.stderr


def test_a_server_is_stopped_at_ready_each_time(doctor, speedup):
    source = "import time\nprint('serving')\ntime.sleep(200)"
    run, _ = speedup(doctor, sys.executable, source, options=("--yes", "--ready-on", "serving"), timeout=60)
    assert (run.returncode, run.stdout) == (0, "serving\nserving\n")


@pytest.mark.slow
def test_missing_bytecode_is_compiled_and_undo_says_how_to_remove_it(doctor, speedup, bare_package, tmp_path, home):
    (python, package), before = bare_package, snapshot(home)
    (tmp_path / "own.py").write_text("")
    _, comparison = speedup(doctor, python, "import heavy, own", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert outcomes(comparison) == {"no-bytecode": "gained"}
    assert (len(list(package.glob("*/*.pyc"))), (tmp_path / "__pycache__").exists()) == (17, False)
    removal = doctor("fix", "--undo").stdout.splitlines()[-1]
    subprocess.run(removal, shell=True, check=True)
    assert (list(package.glob("*/*.pyc")), snapshot(home)) == ([], before)


@pytest.mark.slow
def test_jaxs_cache_is_turned_on_for_new_shells_and_kept_private(doctor, speedup, jax_python, home):
    before = snapshot(home)
    run, comparison = speedup(doctor, jax_python, JITTED)
    assert (outcomes(comparison), comparison["speedup"]["starts"]) == ({"xla-compile": "gained"}, 4), run.stderr
    assert seen_by(doctor, "bash", "-i", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS") == "0"
    assert (home / ".cache/jax").stat().st_mode & 0o077 == 0
    jsonschema.validate(comparison, api.json_schema(api.Comparison))
    for format in ("text", "markdown", "html"):
        assert "It saves" in said(doctor("show", "speedup.json", "--format", format))
    assert f"rm -r {home}/.cache/jax" in said(doctor("fix", "--undo"))
    assert own_files(home) == before


@pytest.mark.slow
def test_a_cure_that_breaks_the_program_is_taken_back_and_an_earlier_fix_stays(doctor, speedup, jax_python, home):
    said(doctor("fix", "--cache-size", "1G", env={"SHELL": shell_path("bash")}))
    before = (home / ".bashrc").read_bytes()
    run, _ = speedup(doctor, jax_python, "import os\nassert 'JAX_COMPILATION_CACHE_DIR' not in os.environ\n" + JITTED)
    assert (run.returncode, "taken back" in run.stderr.splitlines()[-1]) == (2, True)
    assert (home / ".bashrc").read_bytes() == before


@pytest.mark.slow
def test_a_cure_that_gains_nothing_is_reported_so_and_not_kept(doctor, speedup, jax_python, home):
    before = snapshot(home)
    ever_new = JITTED.replace("x @ x + step", "x @ x + step + os.getpid()")
    _, comparison = speedup(doctor, jax_python, ever_new)
    assert (outcomes(comparison), comparison["speedup"]["kept"]["files"]) == ({"xla-compile": "no-gain"}, [])
    said(doctor("fix", "--undo"))
    assert own_files(home) == before


@pytest.mark.slow
def test_a_trade_off_needs_its_own_yes_and_reaches_no_other_command(doctor, speedup, torch_python, tmp_path, home):
    doctor.environ |= cached_model(tmp_path) | {"HF_HUB_ETAG_TIMEOUT": "3"}
    before = own_files(home)
    _, comparison = speedup(doctor, torch_python, CLOCK + HUB)
    assert outcomes(comparison) == {"network-wait": "declined"}
    with typed("y\n") as keyboard:
        run, comparison = speedup(doctor, torch_python, CLOCK + HUB, options=(), stdin=keyboard)
    assert "Keep Hugging Face's libraries offline" in " ".join(run.stderr.split())
    assert "Take the trade-off for network-wait? [y/N]" in run.stderr
    assert (outcomes(comparison), own_files(home)) == ({"network-wait": "gained"}, before)
    assert comparison["headline"].startswith("With the line below")
    assert "HF_HUB_OFFLINE=1 COMMAND" in said(doctor("show", "speedup.json"))


@pytest.mark.slow
def test_a_stale_lock_is_not_waited_for_and_goes_only_if_allowed(doctor, speedup, torch_python, tmp_path):
    source = f"""\
from torch.utils.file_baton import FileBaton
def load(build_directory): FileBaton(build_directory + "/lock").wait()
load("{tmp_path}")
"""
    (tmp_path / "lock").touch()
    run, _ = speedup(doctor, torch_python, source)
    assert (run.returncode, (tmp_path / "lock").exists()) == (2, True)
    assert run.stderr.endswith("add --allow lock-wait\n")
    _, comparison = speedup(doctor, torch_python, source, options=("--yes", "--allow", "lock-wait"))
    assert (outcomes(comparison), (tmp_path / "lock").exists()) == ({"lock-wait": "gained"}, False)
    assert comparison["totals"][0]["reading_a"]["at_least"]
    assert [row["name"] for row in comparison["rows"]] == ["wait for a lock"]


@pytest.mark.slow
def test_a_cost_that_comes_once_after_a_lock_is_not_given_as_the_new_start(doctor, speedup, torch_python, tmp_path):
    source = f"""\
import numba
from torch.utils.file_baton import FileBaton
def load(build_directory): FileBaton(build_directory + "/lock").wait()
load("{tmp_path}")
@numba.njit(cache=True)
def total(x): return (x * x).sum() + x.std() + (x > 1).mean()
import numpy
for kind in "fdilhb": total(numpy.ones((2, 2), kind))
"""
    (tmp_path / "lock").touch()
    run, comparison = speedup(doctor, torch_python, source, options=("--yes", "--allow", "lock-wait"))
    assert comparison["speedup"]["starts"] == 3, run.stderr
    assert "kernel-compile" not in [each["code"] for each in comparison["speedup"]["remaining"]]


@pytest.mark.slow
def test_numba_without_its_cache_gets_the_advice_and_no_setting(doctor, speedup, torch_python, tmp_path):
    # Below the threshold of a warning, and in a temporary folder, from which a cache that was in use would be moved.
    source = """\
import numba, numpy, time
end = time.monotonic() + 7
while time.monotonic() < end: numba.njit(lambda x: (x * x).sum())(numpy.ones(9))
"""
    run, comparison = speedup(doctor, torch_python, source, env={"TMPDIR": tmp_path})
    assert (outcomes(comparison), comparison["speedup"]["starts"]) == ({}, 2), run.stderr
    assert comparison["headline"].startswith("No setting helps")
    assert "Pass cache=True" in " ".join(said(doctor("show", "speedup.json")).split())


@pytest.mark.slow
def test_a_driver_compile_is_warmed_and_its_length_is_an_estimate(gpu_doctor, speedup, tmp_path, home):
    cublas, before = build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules()), snapshot(home)
    run, comparison = speedup(gpu_doctor, sys.executable, CREATE, cublas, env={"STAND_IN_RATE": "3"})
    assert (outcomes(comparison), comparison["speedup"]["starts"]) == ({"ptx-jit": "gained"}, 2), run.stderr
    total = comparison["totals"][0]
    assert (total["reading_a"]["basis"], total["verdict"]) == ("estimated", "faster")
    assert "CUDA 10 can also compute wrong results" in said(gpu_doctor("show", "speedup.json"))
    assert seen_by(gpu_doctor, "bash", "-i") == FOUR_GIB
    assert f"rm -r {home}/.nv/ComputeCache" in said(gpu_doctor("fix", "--undo"))
    assert own_files(home) == before


@pytest.mark.slow
@pytest.mark.parametrize(("calls", "starts", "entries"), [("", 2, 20), (".cublasCreate_v2(handle)", 3, 50)])
def test_cudnn_is_warmed_only_for_a_program_that_calls_it(gpu_doctor, speedup, tmp_path, home, calls, starts, entries):
    cublas = build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules())
    cudnn = build_cublas(tmp_path / "cuda/libcudnn.so.7", old_modules(30))
    source = f"""\
import ctypes, sys
handle, cudnn = ctypes.byref(ctypes.c_void_p()), ctypes.CDLL(sys.argv[2])
ctypes.CDLL(sys.argv[1]).cublasCreate_v2(handle)
cudnn{calls}
"""
    run, comparison = speedup(gpu_doctor, sys.executable, source, cublas, cudnn, env={"STAND_IN_RATE": "3"})
    assert [trial["outcome"] for trial in comparison["speedup"]["trials"]] == ["gained"], run.stderr
    assert (comparison["speedup"]["starts"], len(list(home.glob(".nv/ComputeCache/?/?/*")))) == (starts, entries)
    [wait] = [row for row in comparison["rows"] if row["name"] == "compile PTX"]
    # Each module has 0.2 MB of PTX, at 3 s a megabyte.
    assert (wait["reading_a"]["basis"], wait["a"]) == ("estimated", pytest.approx(entries * 0.6, rel=0.3))


@pytest.mark.slow
def test_a_launcher_that_turns_the_drivers_cache_off_is_named(gpu_doctor, speedup, tmp_path, home):
    cublas, before = build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules()), (home / ".bashrc").read_bytes()
    launcher = write(tmp_path / "run.sh", f'#!/bin/sh\nCUDA_CACHE_DISABLE=1 {sys.executable} "$@"')
    launcher.chmod(0o755)
    run, _ = speedup(gpu_doctor, launcher, CREATE, cublas, env={"STAND_IN_RATE": "3"})
    assert (run.returncode, "launcher sets CUDA_CACHE_DISABLE=1" in run.stderr) == (2, True), run.stderr
    assert (home / ".bashrc").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_after_ctrl_c_or_a_kill_undo_restores_everything(doctor, jax_python, tmp_path, home, number):
    waits = "if 'JAX_COMPILATION_CACHE_DIR' in os.environ: open('cured', 'w'); time.sleep(30)\n"
    (tmp_path / "start.py").write_text(CLOCK + waits + JITTED)
    before, command = sorted(home.rglob("*")), ("speedup", "--repeatable", "--yes", "--", jax_python, "start.py")
    with doctor.start(*command, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as tool:
        wait_until((tmp_path / "cured").exists, 120)
        os.killpg(tool.pid, number)
    assert tool.returncode == (130 if number == signal.SIGINT else -number)
    said(doctor("fix", "--undo"))
    assert sorted(home.rglob("*")) == before
