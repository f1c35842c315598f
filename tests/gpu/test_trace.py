import json
import re
import subprocess

import pytest

from support import training
from support.binaries import build
from support.doctor import finding, problems, stage

# True of a test machine that is a container, whatever the program does.
ABOUT_THE_HOST = {"cache-not-persistent", "shm-too-small"}

ERODE_IN_PYTHON = """\
import ctypes, sys, time
class Size(ctypes.Structure):
    _fields_ = [("width", ctypes.c_int), ("height", ctypes.c_int)]
runtime, _, npp = (ctypes.CDLL(path) for path in sys.argv[1:])
source, target = ctypes.c_void_p(), ctypes.c_void_p()
for image in (source, target):
    assert runtime.cudaMalloc(ctypes.byref(image), ctypes.c_size_t(1 << 20)) == 0
started = time.monotonic()
status = npp.nppiErode3x3_8u_C1R(ctypes.c_void_p(source.value + 4096), 512, target, 512, Size(64, 64))
print("status", status, "seconds", time.monotonic() - started)
"""

ERODE_IN_C = """
#include <stdio.h>
#include <time.h>
typedef struct { int width, height; } Size;
int cudaMalloc(void *, size_t), nppiErode3x3_8u_C1R(char *, int, char *, int, Size);
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
int main(void) {
    char *source, *target;
    if (cudaMalloc(&source, 1 << 20) || cudaMalloc(&target, 1 << 20)) return 1;
    fputs("eroding\\n", stderr);
    double started = now();
    int status = nppiErode3x3_8u_C1R(source + 4096, 512, target, 512, (Size){64, 64});
    printf("status %d seconds %f\\n", status, now() - started);
    return 0;
}
"""


@pytest.fixture
def traced(real_doctor, tmp_path, capsys):
    def run(*command, env=None):
        saved = tmp_path / "report.json"
        run = real_doctor("trace", "-o", saved, "--", *command, env=env)
        with capsys.disabled():
            print(f"\n{run.stdout[-600:]}{run.stderr[-1200:]}\n{real_doctor('show', saved).stdout}")
            report = json.loads(saved.read_text())
            for stall in report["stalls"]:
                print(*(stall[key] for key in ("cause", "start", "seconds", "confidence", "library", "reason")))
            print(
                [
                    (each["name"], each["start"], each["seconds"])
                    for each in report["stages"]
                    if each["part"] == "detail"
                ]
            )
            print(
                [
                    (each["name"], each["verdict"], each["use"])
                    for each in report["libraries"]
                    if each["verdict"] != "native"
                ]
            )
        assert run.returncode == 0
        return run, report

    return run


@pytest.fixture
def old_libraries(old_npp):
    return [old_npp.with_name(name) for name in ("libcudart.so.10.1", "libnppc.so.10", old_npp.name)]


def check_stall(run, report, capsys):
    own_clock = float(re.search(r"seconds (\S+)", run.stdout)[1])
    seconds = finding(report, "ptx-jit")["seconds"]
    with capsys.disabled():
        print(f"ptx-jit: {seconds:.2f} s against {own_clock:.2f} s by its own clock ({seconds / own_clock - 1:+.1%})")
    assert seconds == pytest.approx(own_clock, rel=0.1)
    stall = max(report["stalls"], key=lambda stall: stall["seconds"])
    assert (stall["cause"], stall["library"]) == ("ptx-jit", "libnppim.so.10")
    assert "compiling PTX for libnppim.so.10" in run.stderr
    return stall


def test_a_python_script_that_stalls_in_an_old_library(traced, tmp_path, old_libraries, capsys):
    (tmp_path / "erode.py").write_text(ERODE_IN_PYTHON)
    stall = check_stall(*traced("python", "erode.py", *old_libraries), capsys)
    assert (stall["confidence"], stall["location"]) == ("certain", "erode.py:9")


def test_a_c_program_that_stalls_and_then_finds_its_code_cached(traced, tmp_path, old_libraries, old_npp, capsys):
    program = build(tmp_path / "erode", source=ERODE_IN_C, needs=old_libraries, rpath=old_npp.parent, program=True)
    assert check_stall(*traced(program), capsys)["confidence"] == "likely"
    _, again = traced(program)
    assert not [stall for stall in again["stalls"] if stall["cause"] == "ptx-jit"]


TORCH_PHASES = ["import torch", "device discovery", "first .cuda()", "first forward pass", "first step"]


@pytest.mark.parametrize(
    ("module", "script", "phases"),
    [
        ("torch", training.TORCH, TORCH_PHASES),
        ("pytorch_lightning", training.LIGHTNING, [*TORCH_PHASES, "context"]),
        ("jax", training.JAX, ["import jax", "device discovery", "context", "first kernel", "first step"]),
    ],
    ids=["torch", "lightning", "jax"],
)
def test_a_healthy_script_gets_a_full_timeline_and_no_warning(traced, real_doctor, tmp_path, module, script, phases):
    names = [module, module.removeprefix("pytorch_")]
    asking = f"import importlib.util as u; raise SystemExit(not any(map(u.find_spec, {names})))"
    if subprocess.run(["python", "-c", asking]).returncode:
        pytest.skip(f"needs {module} in the python on PATH")
    (tmp_path / "train.py").write_text(script)
    # The machine's packages may lack bytecode, which is rightly warned of. A first run makes it.
    env = {"PYTHONPYCACHEPREFIX": tmp_path / "bytecode", "PYTHONDONTWRITEBYTECODE": None}
    real_doctor("train.py", command=["python"], env=env).check_returncode()
    run, report = traced("python", "train.py", env=env)
    assert "trained" in run.stdout
    assert report["program"]["first_step_seen"]
    assert [stage(report, name)["status"] for name in phases] == ["ok"] * len(phases)
    assert stage(report, "load libcuda.so.1")["start"] > 0
    assert not set(problems(report)) - ABOUT_THE_HOST
    assert not report["notes"]
