"""Advice from a log must not break the machine that wrote it."""

import io

import pytest

from wslgpu_doctor import api

ON_WSL = "Linux version 5.15.153.1-microsoft-standard-WSL2\n"


def advice(log, code):
    report = api.analyze(io.BytesIO(log.encode()))
    (finding,) = (each for each in report.findings if each.code == code)
    return " ".join(" ".join((remedy.text, *remedy.commands)) for remedy in finding.remedies)


def test_a_docker_error_from_an_unknown_platform_warns_wsl_off_a_linux_driver():
    log = "docker: nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1: cannot open"
    assert "never a Linux one" in advice(log + " shared object file", "no-driver")


def test_error_46_under_wsl_is_not_exclusive_mode():
    error = "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable"
    assert "exclusive" in advice(error, "no-device")
    assert "exclusive" not in advice(ON_WSL + error, "no-device")
    assert "Update Windows" in advice(ON_WSL + error, "no-device")


def test_nvidia_smi_of_driver_610_is_read():
    driver = api.analyze(io.BytesIO(b"| NVIDIA-SMI 610.78   KMD Version: 610.78   CUDA UMD Version: 13.3 |")).driver
    assert (driver.version, driver.cuda_ceiling) == ("610.78", "13.3")


@pytest.mark.sampled
@pytest.mark.parametrize("code", [2, 46, 500, 999])
def test_a_probe_and_a_log_get_the_same_cure_for_an_error(gpu_doctor, code):
    probed = gpu_doctor.report("diagnose", env={"STAND_IN_FAULT": f"cuInit:{code}"})["findings"][0]
    logged = api.analyze(io.BytesIO(b"cudaGetDeviceCount returned %d" % code)).findings[0]
    assert (probed["code"], logged.code) == ("no-device", "no-device")
    assert all(f"(error {code})" in title for title in (probed["title"], logged.title))


@pytest.mark.parametrize(
    ("value", "hides"), [('"0"', False), ('"0,1"', False), ('""', True), ('"-1"', True), ("''", True), ("'0'", False)]
)
def test_a_quoted_list_of_gpus_is_not_an_empty_one(value, hides):
    log = f"export CUDA_VISIBLE_DEVICES={value}\nRuntimeError: No CUDA GPUs are available"
    assert ("unset CUDA_VISIBLE_DEVICES" in advice(log, "no-device")) == hides
