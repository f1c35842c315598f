"""`diagnose` and `inspect` on Windows Python under Wine."""

import json
import re
import shutil
import subprocess

import pytest

from support.binaries import build_pe, old_modules
from support.doctor import finding, problems, stage
from support.environments import write
from support.waiting import wait_until
from support.wine import TENSORFLOW, TOOL, build_dll, windows_path

pytestmark = pytest.mark.slow
LIBRARIES = ("cudart64_101", "cublas64_10", "cufft64_10", "curand64_10", "cusolver64_10", "cusparse64_10", "cudnn64_7")
DRIVER_ONLY = ("diagnose", "--framework", "none", "--python")


def commands_of(finding):
    return [command for remedy in finding["remedies"] for command in remedy["commands"]]


def daemons(windows):
    return [line for line in windows.processes() if "time.sleep(300)" in line]


def test_tensorflow_2_3_stalls_on_8_6_and_lacks_a_dll(windows, venv):
    """The real TensorFlow and the tool's model of its search must agree on each DLL."""
    folder, toolkit = venv / "CUDA 10.1", venv / "toolkit"
    empty = build_dll(folder / "empty.dll")
    for name in LIBRARIES[:-1]:
        shutil.copy(empty, folder / f"{name}.dll")
    build_dll(toolkit / "bin/cudnn64_7.dll")
    variables = {"WINEPATH": windows_path(folder), "CUDA_PATH": windows_path(toolkit), "STAND_IN_RATE": "1"}
    report = windows.report("diagnose", "--python", TENSORFLOW.parent, "--timeout", "280", env=variables, timeout=900)

    assert (report["python"]["version"][:4], report["frameworks"][0]["version"]) == ("3.7.", "2.3.0")
    assert (report["host"]["platform"], report["gpus"][0]["driver_model"]) == ("windows", "WDDM")
    assert report["cache"]["path"] == r"~\AppData\Roaming\NVIDIA\ComputeCache"
    assert not (windows.profile / "AppData/Roaming/NVIDIA").exists()
    stall = finding(report, "ptx-jit")
    assert "TensorFlow" in stall["title"] and "8.6" in stall["title"]
    assert "tensorflow==2.4" in " ".join(commands_of(stall))
    own = next(each for each in report["libraries"] if each["name"].startswith("_pywrap"))
    assert (own["verdict"], own["estimate"]["missing_modules"]) == ("jit", 240)
    assert stage(report, "import", "tensorflow")["status"] == "ok"

    missing = finding(report, "missing-library")
    assert (missing["title"], missing["severity"]) == ("TensorFlow cannot load cudnn64_7.dll.", "error")
    assert {each["subject"] for each in report["signals"] if each["kind"] == "missing-library"} - {""} == {
        "cudnn64_7.dll"
    }
    assert commands_of(missing) == [r'$env:PATH = "$HOME\my 環境\toolkit\bin;$env:PATH"']
    assert not [note for note in report["notes"] if "really loaded" in note]
    assert not re.search("Taro|山田", json.dumps(report, ensure_ascii=False))


def test_a_healthy_start_lines_up_with_one_on_linux(windows, venv, gpu_doctor, tmp_path):
    saved = venv / "報告 1.json"
    run = windows(*DRIVER_ONLY, venv, "-o", saved, env={"STAND_IN_FAULT": "cuDeviceGetCount:sleep=0.5"})
    assert run.returncode == 0, run.stderr
    report = json.loads(saved.read_text())
    assert set(problems(report)) <= {"slow-stage"}
    assert stage(report, "list GPUs")["seconds"] >= 0.5
    # Python 3.7's own perf_counter starts at zero, which would put every stage at the start.
    assert stage(report, "context")["start"] >= stage(report, "list GPUs")["start"] + 0.5
    assert not list((windows.profile / "Temp").glob("wslgpu-doctor-*"))

    gpu_doctor("diagnose", "--framework", "none", "-o", tmp_path / "linux.json")
    rows = gpu_doctor.report("compare", saved, tmp_path / "linux.json")["rows"]
    assert {"open the driver", "cuInit", "first kernel"} <= {row["name"] for row in rows}
    assert [row["name"] for row in rows if None in (row["a"], row["b"])] == []


def test_a_hung_probe_is_stopped_with_its_detached_child(windows, venv):
    fault = {"STAND_IN_FAULT": "cuDevicePrimaryCtxRetain:daemon,cuDevicePrimaryCtxRetain:hang"}
    report = windows.report(*DRIVER_ONLY, venv, "--timeout", "15", env=fault)
    assert stage(report, "context")["status"] == "timed-out"
    assert re.search("GPU driver|cuda_api.py", finding(report, "probe-timeout")["details"][0])
    wait_until(lambda: not [line for line in windows.processes() if "python" in line or "daemon" in line])


def test_killing_the_tool_ends_its_probe(windows, venv):
    command = ["wine", TOOL, "-m", "wslgpu_doctor", *DRIVER_ONLY, windows_path(venv)]
    environ = windows.environment({"STAND_IN_FAULT": "cuInit:daemon,cuInit:hang"})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=environ, cwd=windows.folder, **pipes) as tool:
        try:
            wait_until(lambda: daemons(windows), 90)
        finally:
            tool.kill()
    wait_until(lambda: not [line for line in windows.processes() if "python" in line or "daemon" in line])


def test_an_abort_and_error_1455_are_findings(windows, venv):
    write(venv / "Lib/site-packages/torch/__init__.py", "import ctypes\nraise ctypes.WinError(1455, '小さすぎます')")
    report = windows.report("diagnose", "--python", venv, env={"STAND_IN_FAULT": "cuInit:abort"})
    assert stage(report, "cuInit")["status"] == "crashed"
    assert '"cuInit"' in finding(report, "probe-failed")["title"]
    assert "小さすぎます" in finding(report, "paging-file")["quotes"][0]["text"]


def test_inspect_finds_a_dll_that_hides_the_environments_own_and_its_cure_works_in_cmd(windows, venv):
    site, own, other = venv / "Lib/site-packages", venv / "Library/bin", windows.profile / "Temp/100% & more"
    build_pe(site / "tensorflow/python/_pywrap_tensorflow_internal.pyd", old_modules(2))
    write(site / "tensorflow/__init__.py")
    write(site / "tensorflow/python/platform/build_info.py", "is_cuda_build = True\ncuda_version = '64_101'")
    # TensorFlow does not look beside itself.
    for folder in (own, other, site / "tensorflow/python"):
        build_pe(folder / "cublas64_10.dll", old_modules(2))
    variables = {"WINEPATH": f"{windows_path(other)};{windows_path(own)}"}
    inspect = f'{windows_path(TOOL)} -m wslgpu_doctor inspect "{windows_path(venv)}" --gpu "RTX 3090" --format json'

    shadowed = finding(json.loads(windows.in_cmd(inspect, env=variables).stdout), "library-shadowed")
    assert shadowed["title"].startswith(r"~\Temp\100% & more\cublas64_10.dll (PATH) is loaded in place of ~\my 環境")
    (cure,) = commands_of(shadowed)
    assert cure == r'set "PATH=%USERPROFILE%\my 環境\Library\bin;%PATH%"'
    cured = json.loads(windows.in_cmd(f"{cure} && {inspect}", env=variables).stdout)
    assert finding(cured, "library-shadowed")["severity"] == "info"
