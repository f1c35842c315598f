"""Code built with nvcc -rdc: one linked module with machine code alone, and relocatable ones that keep the PTX."""

import shutil
import subprocess

import pytest

from support.binaries import build, module, old_modules
from support.doctor import finding, problems, stage
from support.environments import make_venv, old_torch
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.binaries.gpu_code import describe, read_gpu_code


def relocatable(count=5, **options):
    return [module("sm_75", "compute_75", ptx_bytes=400_000, payload=b"REL", **options) for _ in range(count)]


def judged(path, capability="8.6"):
    return describe(read_gpu_code(read_binary(path)), capability)


def test_relocatable_ptx_counts_only_where_the_linked_module_does_not_fit(tmp_path):
    path = build(tmp_path / "libsorts.so", [module("sm_75")], relocatable=relocatable())
    new, old = judged(path), judged(path, "7.5")
    assert (new.verdict, new.jit_modules, new.ptx_bytes, new.linked_ptx_bytes) == ("jit", 5, 2_000_000, 2_000_000)
    assert (old.verdict, old.ptx_bytes) == ("native", 0)
    assert judged(path, "7.0").verdict == "cannot-run"


def test_a_linked_module_without_ptx_stops_an_old_runtime_and_not_a_lazy_one(tmp_path):
    old = build(tmp_path / "libold.so", [module("sm_75"), *old_modules()], relocatable=[])
    assert (judged(old).verdict, judged(old, "7.5").verdict) == ("cannot-run", "native")
    lazy = build(tmp_path / "libnew.so", [module("sm_75"), module("compute_75", ptx_version=(9, 0))], relocatable=[])
    assert judged(lazy).verdict == "jit"
    assert judged(build(tmp_path / "libplain.so", [module("sm_75"), *old_modules()])).verdict == "jit"


def test_a_pointer_that_only_the_relocations_hold(tmp_path):
    path = build(tmp_path / "liblld.so", [module("sm_75")], relocatable=relocatable())
    with path.open("r+b") as file:
        file.seek(read_binary(path).sections[".nvFatBinSegment"].start + 8)
        file.write(bytes(8))
    assert judged(path).linked_ptx_bytes == 2_000_000


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("code", "verdict"), [("[sm_75,compute_75]", "jit"), ("sm_75", "cannot-run")])
def test_what_nvcc_really_builds(tmp_path, code, verdict):
    (tmp_path / "a.cu").write_text("__global__ void clear(float *x) { *x = 0; }")
    flags = f"-rdc=true -gencode arch=compute_75,code={code} -shared -Xcompiler -fPIC"
    subprocess.run(["nvcc", *flags.split(), "a.cu", "-o", "liba.so"], cwd=tmp_path, check=True)
    assert judged(tmp_path / "liba.so").verdict == verdict


@pytest.mark.slow
def test_it_is_estimated_and_warmed(gpu_doctor, tmp_path):
    path = build(tmp_path / "libsorts.so", [module("sm_75")], relocatable=relocatable())

    def estimate():
        return gpu_doctor.report("diagnose", "--library", path)["libraries"][0]["estimate"]

    assert estimate()["missing_cache_bytes"] == pytest.approx(3_400_000, rel=0.01)
    assert gpu_doctor("warm", "--library", path).stdout.startswith("Warm: the driver has all 5 modules cached.")
    assert estimate()["cached_modules"] == 5


@pytest.mark.slow
def test_diagnose_foresees_the_failure_and_does_not_wait_for_it(gpu_doctor, tmp_path):
    site = make_venv(tmp_path / "env")
    own = old_torch(site, "__version__ = '1.7.0'\nclass cuda: is_available = device_count = lambda: 1")
    needs = [site / "nvidia/cublas/lib/libcublas.so.10"]
    build(own, [module("sm_75"), *old_modules(60)], relocatable=[], needs=needs, rpath=needs[0].parent)
    report = gpu_doctor.report("diagnose", "--python", "env")
    assert (problems(report), finding(report, "no-kernel-image")["confidence"]) == (["no-kernel-image"], "likely")
    assert stage(report, "context", "torch")["status"] == "skipped"
    assert "wslgpu-doctor warm" not in str(report["findings"])
