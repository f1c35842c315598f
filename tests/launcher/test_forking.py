"""`vllm serve` under `run`, with a stand-in that starts its engine as vLLM does. A benchmark runs the real one."""

import subprocess
import sys

import pytest

from support.awkward_programs import SLOW
from support.binaries import build

NVML = """
#include <fcntl.h>
#include <unistd.h>
static int users, device;
int nvmlInit_v2(void) { if (!users++) device = open("/dev/nvidiactl", O_RDONLY); return 0; }
int nvmlShutdown(void) { if (!users) return 1; if (!--users) close(device); return 0; }
int nvmlUsers(void) { return users; }
"""
CUDA = """
static int started;
int cuInit(int flags) { started = 1; return 0; }
int cuDeviceGetCount(int *count) { return started ? 0 : 3; }
"""
VLLM = """\
import ctypes, multiprocessing, os, sys
def get_mp_context():
    return multiprocessing.get_context(os.environ["VLLM_WORKER_MULTIPROC_METHOD"])
def engine():
    import worker
    print("the worker's modules were loaded", "ahead" if worker.PID != os.getpid() else "by the engine")
def main():
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    if "--seed" in sys.argv: __import__("random").seed(1)
    import drawing
    if "--other-maker" not in sys.argv: ctypes.CDLL("libnvidia-ml.so.1")
    driver = ctypes.CDLL("libcuda.so.1")
    if "--starts-cuda" in sys.argv: driver.cuInit(0)
    context = get_mp_context()
    print(context.get_start_method(), flush=True)
    process = context.Process(target=engine); process.start(); process.join()
    if "--seed" in sys.argv: print(drawing.random.random())
"""
SERVE = ("vllm", "serve", "model")


@pytest.fixture
def server(project, tmp_path):
    build(tmp_path / "driver/libnvidia-ml.so.1", source=NVML)
    build(tmp_path / "driver/libcuda.so.1", source=CUDA)
    project.doctor.environ["LD_LIBRARY_PATH"] = tmp_path / "driver"
    project.write(
        {
            "bin/vllm": "#!$PYTHON\nfrom vllm import main\nif __name__ == '__main__':\n    main()\n",
            "site/vllm/__init__.py": SLOW + VLLM,
            "site/drawing.py": "import random; random.random()",
            "site/worker.py": SLOW + "import os; PID = os.getpid()",
        }
    )
    return project


def test_the_engine_is_forked_and_inherits_its_own_imports_too(server):
    assert server.plain(*SERVE).stdout == "spawn\nthe worker's modules were loaded by the engine\n"
    assert server.run(*SERVE).stdout == "fork\nthe worker's modules were loaded by the engine\n"
    assert server.spare()
    assert server.run(*SERVE).stdout == "fork\nthe worker's modules were loaded ahead\n"


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("command", "variables"),
    [
        ((*SERVE, "--starts-cuda"), {}),
        ((*SERVE, "--other-maker"), {}),
        (SERVE, {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}),
        (("vllm", "bench"), {}),
    ],
)
def test_it_is_spawned_wherever_a_fork_is_in_doubt(server, command, variables):
    assert server.learn(*command, env=variables)
    assert server.run(*command, env=variables).stdout == server.plain(*command, env=variables).stdout
    assert server.last_start == "spare"


def test_an_import_that_draws_after_a_seed_is_left_to_the_program(server):
    assert server.learn(*SERVE, "--seed")
    served, plain = (start(*SERVE, "--seed").stdout.split()[-1] for start in (server.run, server.plain))
    assert (served, "import drawing changes Python's random numbers" in server.notes) == (plain, True)


def test_nvml_is_put_down_while_the_spare_waits(server):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    opening = "import ctypes; NVML = ctypes.CDLL('libnvidia-ml.so.1'); NVML.nvmlInit_v2(); NVML.nvmlInit_v2()"
    server.write({"site/heavy/__init__.py": SLOW + opening, "main.py": "import heavy; print(heavy.NVML.nvmlUsers())"})
    script = f"""\
mount -t tmpfs none /dev && mknod /dev/null c 1 3 && mknod /dev/nvidiactl c 1 3
run="{sys.executable} -m wslgpu_doctor run"
$run -- python main.py
while $run --list | grep -q 'is importing\\|comes when'; do sleep 0.1; done
sleep 0.5; ls -l /proc/$($run --list | sed -n 's/.*(process \\(.*\\))/\\1/p')/fd/ | grep -c nvidiactl
$run -- python main.py"""
    assert server.plain("unshare", "--mount", "sh", "-c", script).stdout == "2\n0\n2\n"
    assert server.last_start == "spare"
