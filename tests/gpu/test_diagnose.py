import os
import sys

import pytest

from support.doctor import finding, problems, stage
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.binaries.gpu_code import read_gpu_code
from wslgpu_doctor.driver.compute_cache import scratch_cache
from wslgpu_doctor.driver.workers import DriverAccess, Pool
from wslgpu_doctor.plumbing.progress import no_progress

BARE = ("diagnose", "--framework", "none")


def faults(report):
    """Whether this machine is a container is beside the point."""
    return [code for code in problems(report) if code != "cache-not-persistent"]


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_current_frameworks_are_timed_without_a_warning(real_doctor, cache):
    report = real_doctor.report("diagnose")
    if not report["frameworks"]:
        pytest.skip("the python on PATH has no framework")
    assert {each["status"] for each in report["stages"]} == {"ok"}
    for framework in report["frameworks"]:
        assert stage(report, "first convolution", framework["name"])["seconds"] > 0
    # A note would tell of a fallback to the CPU, or of a library other than the predicted one.
    assert (problems(report), report["notes"]) == ([], [])
    assert not cache.exists()


def test_compiling_for_another_gpu(real_doctor):
    report = real_doctor.report(*BARE, "--compute-capability", "8.6")
    assert [stage(report, name)["status"] for name in ("JIT, cold", "JIT, cached", "first kernel")] == ["ok"] * 3


def test_a_hidden_gpu(real_doctor):
    report = real_doctor.report(*BARE, env={"CUDA_VISIBLE_DEVICES": ""})
    assert problems(report) == ["no-device"]
    assert "CUDA_VISIBLE_DEVICES" in finding(report, "no-device")["title"]
    assert [gpu["visible"] for gpu in report["gpus"]] == [False] * len(report["gpus"]) != []


def test_the_toolkits_stub(real_doctor):
    stub = "/usr/local/cuda/lib64/stubs/libcuda.so"
    if not os.path.exists(stub):
        pytest.skip("needs the CUDA toolkit")
    assert problems(real_doctor.report(*BARE, env={"LD_PRELOAD": stub})) == ["stub-driver"]


@pytest.mark.parametrize(("limit", "code"), [(32 << 20, "cache-too-small"), ("4G", "cache-size-invalid")])
def test_old_cublas_under_a_bad_limit(real_doctor, old_cublas, limit, code):
    report = real_doctor.report(*BARE, "--library", old_cublas, env={"CUDA_CACHE_MAXSIZE": limit})
    assert faults(report) == ["ptx-jit", code]
    assert "libcublas.so.10 and libcublasLt.so.10" in finding(report, "ptx-jit")["title"]
    assert stage(report, "create handle")["status"] == "skipped"


def test_a_scratch_cache_keeps_the_users_entries_after_a_miss(real_doctor, old_npp, cache):
    tasks = sorted(
        read_gpu_code(read_binary(old_npp)).jit_tasks("8.0"),
        key=lambda task: task.ptx_bytes,
    )

    def load(environ, task):
        with Pool(DriverAccess(sys.executable, environ, 60, no_progress), 1) as pool:
            return [outcome.status for outcome in pool.run([task]) if outcome]

    assert load(real_doctor.environment(), tasks[2]) == [0]
    with scratch_cache(real_doctor.environment(), showing=cache) as scratch:
        assert load(scratch, tasks[0]) == [0]
        assert load({**scratch, "CUDA_DISABLE_PTX_JIT": "1"}, tasks[2]) == [0]


def test_a_warm_cache_is_recognised_and_never_changed(real_doctor, old_npp, cache):
    assert real_doctor("warm", "--library", old_npp).returncode == 0
    jit = finding(real_doctor.report(*BARE, "--library", old_npp), "ptx-jit")
    assert "until the next driver update" in " ".join(jit["details"])

    # One entry gone and another cut off, as after a crash: --full now has to compile beside the user's entries.
    small = sorted(cache.glob("?/?/*"), key=lambda path: path.stat().st_size)
    small[2].unlink()
    os.truncate(small[3], small[3].stat().st_size // 2)
    before = snapshot(cache)
    report = real_doctor.report(*BARE, "--library", old_npp, "--full")
    assert report["libraries"][0]["estimate"]["missing_modules"] == 2
    assert stage(report, "load libnppim.so.10")["status"] == "ok"
    assert snapshot(cache) == before
