import shutil

import pytest
from _pytest.runner import runtestprotocol

from support.wine import HUNG, SOURCES, TENSORFLOW, Wine, build_dll, require_set_up

NVML = r"""
#include <string.h>
int nvmlInitWithFlags(int flags) { return 0; }
int nvmlSystemGetDriverVersion(char *text, int size) { strcpy(text, "580.88"); return 0; }
int nvmlDeviceGetCount_v2(int *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(int index, long long *handle) { *handle = 1; return 0; }
int nvmlDeviceGetCudaComputeCapability(void *handle, int *major, int *minor) { *major = 8; *minor = 6; return 0; }
int nvmlDeviceGetPciInfo_v3(void *handle, unsigned *info) { info[5] = 0xF0; return 0; }
int nvmlDeviceGetDriverModel(void *handle, int *current, int *pending) { *current = 0; *pending = 1; return 0; }
"""


def pytest_runtest_protocol(item, nextitem):
    """Under load, a call about another process may never return from Wine. A test that hangs gets one more try."""
    if "windows" not in item.fixturenames:
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if any(report.failed and HUNG in report.longreprtext for report in reports):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    require_set_up()
    wine = Wine(tmp_path_factory.mktemp("wine") / "prefix")
    system = wine.prefix / "drive_c/windows/system32"
    compiler = build_dll(system / "nvptxJitCompiler64.dll", (SOURCES / "ptxjitcompiler.c").read_text())
    build_dll(system / "nvcuda.dll", (SOURCES / "libcuda.c").read_text(), (), "-xnone", compiler)
    build_dll(system / "nvml.dll", NVML)
    yield wine
    wine.shut_down()


@pytest.fixture
def windows(wine):
    """The command, for a user with an empty compute cache and no fix. Wine stops with the test."""
    registry = (wine.prefix / "user.reg").read_bytes()
    try:
        wine.boot()
        with wine.kept_awake():
            yield wine
    finally:
        # A server that outlived a failed boot would fail every later one.
        wine.shut_down()
    (wine.prefix / "user.reg").write_bytes(registry)
    for folder in ("AppData/Roaming/NVIDIA", "AppData/Local/wslgpu-doctor", ".local", "my 環境"):
        shutil.rmtree(wine.profile / folder, ignore_errors=True)


@pytest.fixture
def venv(windows):
    """An empty one of Python 3.7. Its python.exe is a launcher, which starts the real one as its child."""
    folder = windows.profile / "my 環境"
    run = windows("-m", "venv", "--without-pip", folder, command=["wine", TENSORFLOW])
    assert run.returncode == 0, run.stderr
    return folder
