import pytest
from msgspec.structs import replace

from wslgpu_doctor import api
from wslgpu_doctor.model import Cache, Evidence, Framework, JitEstimate, Library
from wslgpu_doctor.plumbing.units import GIB, MIB
from wslgpu_doctor.verdict import judge

TENSORFLOW = Library(path="/tf.so", name="tf.so", verdict="jit", ptx_bytes=223_000_000)
CUDNN = Library(path="/libcudnn.so.7", name="libcudnn.so.7", verdict="jit", ptx_bytes=555_000_000, use="if-used")
CUSPARSE = Library(path="/libcusparse.so.10", name="libcusparse.so.10", verdict="jit", ptx_bytes=10**10, use="if-used")


def severities(**evidence):
    return {finding.code: finding.severity for finding in judge(Evidence(source="diagnose", **evidence)).findings}


@pytest.mark.parametrize(
    ("limit", "libraries", "severity"),
    [
        (256 * MIB, (TENSORFLOW,), "error"),
        (GIB, (TENSORFLOW, CUSPARSE), None),
        (GIB, (TENSORFLOW, CUDNN), "warning"),
        (4 * GIB, (TENSORFLOW, CUDNN), None),
        (32 * MIB, (), "info"),
    ],
)
def test_need_against_limit(limit, libraries, severity):
    assert severities(cache=Cache(path="/c", limit_bytes=limit), libraries=libraries).get("cache-too-small") == severity


def test_a_cure_is_spelled_out_where_an_earlier_finding_hides_it():
    warmed = replace(TENSORFLOW, estimate=JitEstimate(cached_modules=300, cache_bytes=400 * MIB))
    report = judge(Evidence(source="diagnose", cache=Cache(path="/c", limit_bytes=GIB), libraries=(warmed, CUDNN)))
    assert [each.code for each in report.problems] == ["ptx-jit", "cache-too-small"]
    assert api.render(report).count("wslgpu-doctor fix --cache-size 4G") == 1


def test_a_full_disk_matters_when_something_must_be_stored():
    cache = Cache(path="/c", limit_bytes=GIB, disk_free_bytes=50 * MIB)
    assert "cache-disk-full" not in severities(cache=cache)
    assert severities(cache=cache, libraries=(TENSORFLOW,))["cache-disk-full"] == "error"


def test_cudnn_alone_is_a_warning_and_other_libraries_nothing():
    assert severities(libraries=(CUDNN,))["ptx-jit"] == "warning"
    assert "ptx-jit" not in severities(libraries=(CUSPARSE,))


@pytest.mark.parametrize(
    ("variables", "cuda", "codes"),
    [
        ({"CUDA_FORCE_JIT": "1"}, "12.4", {"forced-jit"}),
        ({"CUDA_FORCE_JIT": "1", "CUDA_FORCE_PTX_JIT": "0"}, "12.4", set()),
        ({"CUDA_MODULE_LOADING": "EAGER"}, "12.4", {"eager-loading"}),
        ({"CUDA_MODULE_LOADING": "EAGER"}, "11.2", set()),
        ({"CUDA_LAUNCH_BLOCKING": "1"}, "12.4", {"launch-blocking"}),
    ],
)
def test_settings(variables, cuda, codes):
    found = severities(variables=variables, frameworks=(Framework(name="torch", cuda_version=cuda),))
    assert {code for code, severity in found.items() if severity != "info"} == codes
