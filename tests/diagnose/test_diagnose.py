"""The whole command against the stand-in driver."""

import json
import signal

import psutil
import pytest

from support.binaries import build, build_cublas, module, old_modules
from support.doctor import COMMAND, UNPRIVILEGED, finding, problems, stage
from support.environments import make_venv, old_torch, write
from support.waiting import wait_until

BARE = ("diagnose", "--framework", "none")
# 4 MB of PTX then take 2.4 s.
SLOW = {"STAND_IN_RATE": "0.6"}


@pytest.fixture
def cublas(tmp_path):
    return build_cublas(tmp_path / "cuda/libcublas.so.10", old_modules())


def snapshot(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_a_healthy_driver(gpu_doctor, stand_in_driver, scratch, home):
    report = gpu_doctor.report(*BARE)
    names = ["open libcuda.so.1", "cuInit", "list GPUs", "context", "JIT, cold", "JIT, cached", "first kernel"]
    assert [stage(report, name, "driver")["status"] for name in names] == ["ok"] * 7
    assert stage(report, "open libcuda.so.1")["note"].endswith(f"{stand_in_driver.name}/libcuda.so.1")
    assert (report["headline"], problems(report)) == ("The driver's start-up is fine. No framework was examined.", [])
    assert "1,000 small kernels" in finding(report, "launch-overhead")["title"]
    assert len(report["overheads"]) == 7
    assert all(0 < each["lower_quartile"] <= each["median"] <= each["upper_quartile"] for each in report["overheads"])
    assert not [*scratch.iterdir(), *home.iterdir()]


def test_a_delay_lands_in_its_stage(gpu_doctor):
    report = gpu_doctor.report(*BARE, env={"STAND_IN_FAULT": "cuDevicePrimaryCtxRetain:sleep=1.5"})
    assert max(report["stages"], key=lambda each: each["seconds"])["name"] == "context"
    assert stage(report, "context")["seconds"] >= 1.5


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cuInit:sleep=3.5", "cuDevicePrimaryCtxRetain:spin=12"])
def test_a_slow_driver_is_never_excused(gpu_doctor, fault):
    report = gpu_doctor.report(*BARE, env={"STAND_IN_FAULT": fault})
    assert problems(report) == ["slow-stage"]


def test_overheads_that_cannot_be_measured_are_no_fault(gpu_doctor):
    report = gpu_doctor.report(*BARE, env={"STAND_IN_FAULT": "cuMemAllocHost_v2:2"})
    assert (problems(report), len(report["overheads"])) == ([], 5)


@pytest.mark.sampled
@pytest.mark.parametrize(("gpus", "options"), [("7.5,8.7", []), ("8.7", ["--compute-capability", "7.5"])])
def test_a_gpu_that_the_report_is_not_about_is_judged_too(gpu_doctor, cublas, gpus, options):
    report = gpu_doctor.report(*BARE, "--library", cublas, *options, env={"STAND_IN_GPUS": gpus})
    assert problems(report) == ["other-gpu"]
    assert "(8.7)" in finding(report, "other-gpu")["title"]


def test_a_library_without_gpu_code_is_not_passed_over_in_silence(gpu_doctor, tmp_path):
    report = gpu_doctor.report(*BARE, "--library", build(tmp_path / "libplain.so"), env={"CUDA_X": "\udce9"})
    assert report["notes"][0].startswith("There is no GPU code in")


def test_visible_devices_decide_the_gpu(gpu_doctor):
    report = gpu_doctor.report(*BARE, env={"STAND_IN_GPUS": "7.5,8.6,9.0", "CUDA_VISIBLE_DEVICES": "2,0,-1,1"})
    assert [gpu["capability"] for gpu in report["gpus"] if gpu["visible"]] == ["9.0", "7.5"]
    assert report["compute_capability"] == "9.0"


def test_a_capability_that_is_asked_for_judges_the_libraries(gpu_doctor, cublas):
    report = gpu_doctor.report(*BARE, "--library", cublas, "--compute-capability", "8.6", env={"STAND_IN_GPUS": "7.5"})
    assert stage(report, "JIT, cold")["note"] == "for 8.6"
    assert stage(report, "first product")["status"] == "ok"
    assert [(each["verdict"], each["estimate"]) for each in report["libraries"]] == [("jit", None)]


@pytest.mark.slow
def test_a_stall_is_predicted_and_skipped(gpu_doctor, cublas, home):
    report = gpu_doctor.report(*BARE, "--library", cublas, env=SLOW)
    jit, skipped = finding(report, "ptx-jit"), stage(report, "create handle")
    assert "libcublas.so.10" in jit["title"]
    assert (skipped["status"], skipped["seconds"], jit["basis"]) == ("skipped", None, "estimated")
    assert skipped["estimated_seconds"] == jit["seconds"] >= 2.4
    assert report["libraries"][0]["estimate"]["cache_bytes"] == pytest.approx(6.8e6, rel=0.01)
    assert not list(home.iterdir())


@pytest.mark.slow
def test_full_sits_through_it_and_leaves_the_cache_alone(gpu_doctor, cublas, home):
    report = gpu_doctor.report(*BARE, "--library", cublas, "--full", env=SLOW)
    handle, jit = stage(report, "create handle"), finding(report, "ptx-jit")
    assert handle["seconds"] == jit["seconds"] >= 2.4
    assert handle["estimated_seconds"] >= 2.4
    assert (jit["basis"], stage(report, "first product")["status"]) == ("measured", "ok")
    assert not list(home.iterdir())


@pytest.mark.slow
def test_any_library_can_be_named(gpu_doctor, tmp_path):
    library = build(tmp_path / "libnppim.so.10", old_modules())
    stages = gpu_doctor.report(*BARE, "--library", library, env=SLOW)["stages"]
    assert [(each["name"], each["status"]) for each in stages if each["group"] == "library"][1:] == [
        ("load libnppim.so.10", "skipped")
    ]
    assert (
        stage(gpu_doctor.report(*BARE, "--library", library, "--full", env=SLOW), "load libnppim.so.10")["seconds"]
        >= 2.4
    )


@pytest.mark.slow
def test_a_warm_cache_is_seen_and_not_changed(gpu_doctor, cublas, home):
    assert gpu_doctor("warm", "--library", cublas).returncode == 0
    before = snapshot(home)
    report = gpu_doctor.report(*BARE, "--library", cublas, env=SLOW)
    jit = finding(report, "ptx-jit")
    assert (jit["severity"], jit["seconds"]) == ("warning", None)
    assert "until the next driver update" in " ".join(jit["details"])
    assert stage(report, "first product")["status"] == "ok"
    assert snapshot(home) == before
    invalid = finding(
        gpu_doctor.report(*BARE, "--library", cublas, env={"CUDA_CACHE_MAXSIZE": "4G"}), "cache-size-invalid"
    )
    assert (invalid["severity"], "still serves" in invalid["details"][1]) == ("warning", True)


@pytest.mark.slow
def test_only_what_the_cache_lacks_is_counted(gpu_doctor, cublas, home):
    gpu_doctor("warm", "--library", cublas)
    for entry in sorted(home.glob(".nv/ComputeCache/*/*/*"))[:5]:
        entry.unlink()
    estimate = gpu_doctor.report(*BARE, "--library", cublas)["libraries"][0]["estimate"]
    assert (estimate["cached_modules"], estimate["missing_modules"], estimate["missing_ptx_bytes"]) == (
        15,
        5,
        1_000_000,
    )


@pytest.mark.slow
def test_a_driver_that_compiles_when_only_asked_is_noticed(gpu_doctor, cublas, tmp_path):
    gpu_doctor("warm", "--library", build(tmp_path / "libother.so", old_modules(5)))
    report = gpu_doctor.report(*BARE, "--library", cublas, env={"STAND_IN_FAULT": "cuModuleLoadData:ignore-no-jit"})
    assert "would not say what it has cached" in " ".join(finding(report, "ptx-jit")["details"])


@pytest.mark.slow
def test_start_up_code_cannot_lead_a_probe_into_the_real_cache(gpu_doctor, cublas, tmp_path):
    real = tmp_path / "real"
    setting = f"import os; os.environ.update(CUDA_CACHE_PATH={str(real)!r}, CUDA_CACHE_MAXSIZE='5000000')"
    write(make_venv(tmp_path / "env") / "cache.pth", setting)
    report = gpu_doctor.report(*BARE, "--python", "env", "--library", cublas, "--full")
    assert report["cache"]["limit_bytes"] == 5_000_000
    assert not real.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"CUDA_CACHE_MAXSIZE": "2000000"}, "cache-too-small"),
        ({"CUDA_CACHE_MAXSIZE": "4G"}, "cache-size-invalid"),
        ({"CUDA_CACHE_DISABLE": "1"}, "cache-disabled"),
        ({"CUDA_CACHE_PATH": "/dev/null/cache"}, "cache-unwritable"),
        ({"CUDA_FORCE_PTX_JIT": "1"}, "forced-jit"),
        ({"CUDA_DISABLE_PTX_JIT": "1"}, "jit-disabled"),
    ],
)
def test_settings_do_not_disturb_the_estimate(gpu_doctor, cublas, variables, code):
    report = gpu_doctor.report(*BARE, "--library", cublas, env=variables)
    assert finding(report, code)["severity"] == "error"
    assert finding(report, "ptx-jit")["seconds"] >= 0.8


@pytest.mark.slow
def test_lazy_code_is_an_upper_bound_and_skips_nothing(gpu_doctor, tmp_path):
    lazy = [module("compute_80", ptx_bytes=200_000, ptx_version=(8, 0)) for _ in range(20)]
    library = build_cublas(tmp_path / "libcublas.so.12", lazy)
    report = gpu_doctor.report(*BARE, "--library", library, env=SLOW)
    jit = finding(report, "ptx-jit")
    assert (jit["severity"], jit["seconds"], stage(report, "create handle")["status"]) == ("warning", None, "ok")
    assert "at most 4.0 MB" in " ".join(jit["details"])
    eager = gpu_doctor.report(*BARE, "--library", library, env={**SLOW, "CUDA_MODULE_LOADING": "EAGER"})
    assert stage(eager, "create handle")["status"] == "skipped"
    assert "eager-loading" in problems(eager)


@pytest.mark.slow
def test_first_use_is_kept_apart_from_every_start(gpu_doctor, tmp_path):
    torch = "__version__ = '1.7.0'\nclass cuda:\n is_available = device_count = staticmethod(lambda: 1)"
    old_torch(make_venv(tmp_path / "env"), torch)
    report = gpu_doctor.report("diagnose", "--python", "env", env=SLOW)
    estimates = {each["name"]: each["estimate"]["seconds"] for each in report["libraries"]}
    assert finding(report, "ptx-jit")["seconds"] == pytest.approx(
        estimates["libtorch_cuda.so"] + estimates["libcublas.so.10"]
    )
    skipped = {
        (each["group"], each["name"]): each["estimated_seconds"]
        for each in report["stages"]
        if each["status"] == "skipped"
    }
    assert skipped == {
        ("cublas", "create handle"): estimates["libcublas.so.10"],
        ("cublas", "first product"): None,
        ("torch", "context"): estimates["libtorch_cuda.so"],
        ("torch", "first kernel"): None,
        ("torch", "first product"): None,
        ("torch", "first convolution"): estimates["libcudnn.so.7"],
    }
    assert "ceiling" in finding(report, "cuda-ceiling")["title"]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "no-device"),
        ({"STAND_IN_FAULT": "cuInit:34"}, "stub-driver"),
        ({"STAND_IN_FAULT": "cuInit:803"}, "driver-mismatch"),
        ({"STAND_IN_FAULT": "cuInit:999"}, "no-device"),
        ({"STAND_IN_FAULT": "cuLaunchKernel:700"}, "probe-failed"),
        ({"STAND_IN_FAULT": "cuModuleLoadData:218"}, "probe-failed"),
        ({"STAND_IN_FAULT": "cuDevicePrimaryCtxRetain:2"}, "gpu-memory"),
        ({"STAND_IN_FAULT": "cuLaunchKernel:wrong"}, "wrong-result"),
        ({"STAND_IN_FREE_MIB": "40"}, "gpu-memory"),
    ],
)
def test_driver_faults(gpu_doctor, variables, code):
    assert problems(gpu_doctor.report(*BARE, env=variables)) == [code]


def test_a_wrong_product_is_caught(gpu_doctor, tmp_path):
    library = build_cublas(tmp_path / "libcublas.so.12", [module("sm_86")])
    report = gpu_doctor.report(*BARE, "--library", library, env={"STAND_IN_WRONG_PRODUCT": "1"})
    assert (stage(report, "first product")["status"], problems(report)) == ("failed", ["wrong-result"])


def test_an_abort_names_its_stage_and_costs_that_probe_alone(gpu_doctor, tmp_path):
    library = build_cublas(tmp_path / "libcublas.so.12", [module("sm_86")])
    report = gpu_doctor.report(*BARE, "--library", library, env={"STAND_IN_FAULT": "cuLaunchKernel:abort"})
    crashed = stage(report, "first kernel")
    assert (crashed["status"], crashed["note"]) == ("crashed", "killed by SIGABRT")
    assert (stage(report, "first product")["status"], problems(report)) == ("ok", ["probe-failed"])


@pytest.mark.slow
def test_a_hang_is_stopped_and_explained(gpu_doctor, scratch):
    report = gpu_doctor.report(*BARE, "--timeout", "4", env={"STAND_IN_FAULT": "cuInit:hang"})
    assert [stage(report, name)["status"] for name in ("cuInit", "context")] == ["timed-out", "skipped"]
    assert "cuInit" in finding(report, "probe-timeout")["title"]
    assert finding(report, "probe-timeout")["details"][0].startswith("It was ")
    assert not list(scratch.iterdir())


def marked(scratch):
    """The processes that were started under this test's TMPDIR."""
    return [
        each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get("TMPDIR") == str(scratch)
    ]


def test_a_flood_and_a_daemon_do_no_harm(gpu_doctor, scratch):
    run = gpu_doctor(*BARE, "--format", "json", env={"STAND_IN_FAULT": "cuInit:flood,cuInit:daemon"})
    assert problems(json.loads(run.stdout)) == []
    assert len(run.stdout) + len(run.stderr) < 20_000
    wait_until(lambda: not marked(scratch))


def hanging_in_import(doctor, tmp_path):
    write(make_venv(tmp_path / "env") / "torch/__init__.py", "import time; open('importing', 'w'); time.sleep(300)")
    process = doctor.start("diagnose", "--python", "env", "--format", "json")
    wait_until((tmp_path / "importing").exists)
    return process


def test_ctrl_c_prints_the_report_so_far(gpu_doctor, tmp_path, scratch):
    process = hanging_in_import(gpu_doctor, tmp_path)
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=60)[0])
    assert (stage(report, "cuInit")["status"], stage(report, "import")["note"]) == ("ok", "interrupted")
    assert problems(report) == ["interrupted"]
    assert not list(scratch.iterdir())


@pytest.mark.sampled
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_probe_outlives_the_tool(gpu_doctor, tmp_path, scratch, number):
    process = hanging_in_import(gpu_doctor, tmp_path)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    wait_until(lambda: not marked(scratch))
    assert number == signal.SIGKILL or not list(scratch.iterdir())


def test_a_broken_import_shows_how_to_see_the_error(gpu_doctor, tmp_path):
    write(make_venv(tmp_path / "env") / "torch/__init__.py", "raise TypeError('Descriptors cannot be created')")
    failed = finding(gpu_doctor.report("diagnose", "--python", "env"), "probe-failed")
    assert "TypeError: Descriptors cannot be created" in failed["title"]
    assert failed["remedies"][0]["commands"][0].endswith("python -c 'import torch'")


def test_a_crash_is_reported_with_its_last_words(gpu_doctor, tmp_path):
    write(make_venv(tmp_path / "env") / "torch/__init__.py", "import os; os.write(2, b'Check failed: x'); os.abort()")
    failed = finding(gpu_doctor.report("diagnose", "--python", "env"), "probe-failed")
    assert failed["title"].endswith("killed by SIGABRT, after printing: Check failed: x")


def test_folders_that_are_closed_to_this_user(gpu_doctor, home):
    (home / ".nv").mkdir(mode=0)
    report = gpu_doctor.report(
        *BARE,
        command=[*UNPRIVILEGED, *COMMAND],
        env={"LD_LIBRARY_PATH": f"{home}/.nv/lib:{gpu_doctor.environ['LD_LIBRARY_PATH']}"},
    )
    assert problems(report) == ["cache-unwritable"]


def test_a_framework_that_is_not_installed_is_no_finding(gpu_doctor):
    report = gpu_doctor.report("diagnose", "--framework", "jax")
    assert problems(report) == []
    assert "has no JAX" in report["notes"][0]


@pytest.mark.slow
def test_check_sets_the_exit_status(gpu_doctor):
    assert gpu_doctor(*BARE, "--check").returncode == 0
    assert gpu_doctor(*BARE, "--check", env={"CUDA_CACHE_MAXSIZE": "4G"}).returncode == 1


@pytest.mark.parametrize("timeout", ["0", "-1", "nan", "inf"])
def test_a_senseless_timeout_is_refused(doctor, timeout):
    assert "timeout" in doctor.refusal("diagnose", "--timeout", timeout)


@pytest.mark.slow
def test_an_import_that_waits_for_a_server_is_not_fine(gpu_doctor, tmp_path):
    waiting = """\
import socket, urllib.request
server = socket.create_server(("127.0.0.1", 0))
try: urllib.request.urlopen("http://%s:%d" % server.getsockname(), timeout=14)
except TimeoutError: pass
__version__ = "2"
"""
    write(make_venv(tmp_path / "env") / "torch/__init__.py", waiting)
    report = gpu_doctor.report("diagnose", "--python", tmp_path / "env")
    assert [stall["cause"] for stall in report["stalls"]] == ["silent-peer"]
    assert "network-wait" in problems(report)
