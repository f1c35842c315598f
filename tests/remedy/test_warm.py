import signal

import psutil
import pytest

from support.binaries import build, build_cublas, module, old_modules
from support.doctor import stage
from support.environments import make_venv, old_torch
from support.fixing import said
from support.waiting import wait_until

SLOW = {"STAND_IN_RATE": "2"}


@pytest.fixture
def cublas(tmp_path):
    return build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules())


def entries(home):
    return {path: path.stat().st_mtime_ns for path in home.glob(".nv/ComputeCache/*/*/*")}


def under_way(doctor, cublas, home):
    process = doctor.start("warm", "--library", cublas, "--jobs", "2", env=SLOW, text=True)
    wait_until(lambda: len(entries(home)) >= 3)
    return process


@pytest.mark.slow
def test_the_program_then_compiles_nothing(gpu_doctor, cublas, home, scratch):
    run = gpu_doctor("warm", "--library", cublas)
    assert (run.returncode, run.stdout.splitlines()[0]) == (0, "Warm: the driver has all 20 modules cached.")
    assert not list(scratch.iterdir())
    # At this rate a single miss would run past the timeout.
    report = gpu_doctor.report(
        "diagnose", "--library", cublas, "--full", "--timeout", "30", env={"STAND_IN_RATE": "300"}
    )
    assert stage(report, "first product")["status"] == "ok"


@pytest.mark.slow
def test_a_second_run_does_nothing(gpu_doctor, cublas, home):
    gpu_doctor("warm", "--library", cublas)
    before = entries(home)
    assert gpu_doctor("warm", "--library", cublas).stdout.startswith("Warm already")
    assert entries(home) == before


@pytest.mark.slow
def test_an_environment_is_warmed_with_what_every_start_pays_first(gpu_doctor, tmp_path, home):
    site = make_venv(tmp_path / "env")
    old_torch(site)
    build(site / "nvidia/cudnn/lib/libcudnn.so.7", old_modules(3, 900_000))
    run = gpu_doctor("warm", "--python", "env", "--jobs", "1", env={"STAND_IN_RATE": "0.1"})
    assert "all 43 modules" in run.stdout
    written = entries(home)
    assert [path.stat().st_size > 1e6 for path in sorted(written, key=written.get)] == [False] * 40 + [True] * 3


@pytest.mark.sampled
@pytest.mark.parametrize(("ptx_version", "is_at_risk"), [((6, 4), True), ((7, 0), False)], ids=["CUDA 10.1", "CUDA 11"])
def test_a_fast_start_is_not_passed_off_as_a_right_one(gpu_doctor, tmp_path, ptx_version, is_at_risk):
    library = build(tmp_path / "libold.so", [module("sm_70", "compute_70", ptx_version=ptx_version)])
    screen = said(gpu_doctor("warm", "--library", library))
    assert (screen.startswith("Warm: "), "wrong results" in screen) == (True, is_at_risk), screen


def test_a_native_library_needs_nothing(gpu_doctor, tmp_path):
    run = gpu_doctor("warm", "--library", build(tmp_path / "libnew.so", [module("sm_86")]))
    assert (run.returncode, run.stdout.startswith("Nothing to compile")) == (0, True)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CUDA_CACHE_MAXSIZE": "2000000"}, "wslgpu-doctor fix --cache-size 4G"),
        ({"CUDA_CACHE_MAXSIZE": "4G"}, "wslgpu-doctor fix --cache-size 4G"),
        ({"CUDA_CACHE_DISABLE": "1"}, "export CUDA_CACHE_DISABLE=0"),
        ({"CUDA_CACHE_PATH": "/dev/null/cache"}, "cannot write to its cache"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "needs a working GPU"),
        ({"STAND_IN_FAULT": "cuDevicePrimaryCtxRetain:2"}, "needs a working GPU"),
    ],
)
def test_work_that_would_be_lost_is_refused(gpu_doctor, cublas, home, variables, message):
    assert message in gpu_doctor.refusal("warm", "--library", cublas, env=variables)
    assert not entries(home)


@pytest.mark.slow
def test_a_fix_that_this_shell_lacks_is_used_and_printed(gpu_doctor, cublas):
    stale = {"CUDA_CACHE_MAXSIZE": "4G", "SHELL": "/bin/bash"}
    assert gpu_doctor("fix", "--cache-size", "2G", env=stale).returncode == 0
    run = gpu_doctor("warm", "--library", cublas, env=stale)
    assert run.stdout.startswith("Warm:")
    assert "export CUDA_CACHE_MAXSIZE=2147483648" in run.stdout
    assert "export" not in gpu_doctor("warm", "--library", cublas, env={"CUDA_CACHE_MAXSIZE": 2 << 30}).stdout


@pytest.mark.slow
def test_a_warm_cache_over_its_limit_is_pointed_out(gpu_doctor, cublas):
    gpu_doctor("warm", "--library", cublas)
    assert "over its limit" in gpu_doctor("warm", "--library", cublas, env={"CUDA_CACHE_MAXSIZE": 2_000_000}).stdout


@pytest.mark.slow
def test_a_small_gpu_gets_fewer_workers(gpu_doctor, cublas):
    run = gpu_doctor("warm", "--library", cublas, "--jobs", "8", env={"STAND_IN_FREE_MIB": "2300"})
    assert "room for 2 workers, not 8" in run.stdout


@pytest.mark.slow
def test_bad_modules_cost_only_themselves(gpu_doctor, tmp_path):
    bad = [module("compute_70", payload=word, ptx_bytes=300_000) for word in (b"BAD", b"DIE")]
    run = gpu_doctor("warm", "--library", build(tmp_path / "libmixed.so", [*bad, *old_modules(6)]))
    assert run.returncode == 0
    assert run.stdout.startswith("Partly warm: 6 of 8 modules cached, and 0.6 MB of PTX left.")
    assert "6 cached of 8  2 would not compile" in run.stdout


def test_nothing_compiled_is_a_failure(gpu_doctor, tmp_path):
    library = build(tmp_path / "libbad.so", [module("compute_70", payload=b"BAD")])
    assert "none of the modules" in gpu_doctor.refusal("warm", "--library", library)


@pytest.mark.slow
def test_a_killed_worker_is_replaced(gpu_doctor, cublas, home):
    process = under_way(gpu_doctor, cublas, home)
    psutil.Process(process.pid).children()[0].kill()
    assert process.communicate(timeout=120)[0].startswith("Warm: the driver has all 20")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(gpu_doctor, cublas, home, number):
    process = under_way(gpu_doctor, cublas, home)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    output, _ = process.communicate(timeout=60)
    if number == signal.SIGINT:
        assert (process.returncode, output.startswith("Stopped.")) == (130, True)
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    finished = entries(home)
    assert 3 <= len(finished) < 20
    assert gpu_doctor("warm", "--library", cublas).stdout.startswith("Warm: the driver has all 20")
    assert finished.items() <= entries(home).items()


@pytest.mark.slow
def test_what_is_left_out_is_counted(gpu_doctor, tmp_path):
    library = build(tmp_path / "libold.so", old_modules(), rodata=module("compute_70", ptx_bytes=700_000))
    output = gpu_doctor("warm", "--library", library).stdout
    assert output.startswith("Warm, except for 0.7 MB of PTX")
    assert "Left out: 0.7 MB of PTX of libold.so, in generated kernels" in output
