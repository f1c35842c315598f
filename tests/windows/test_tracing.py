"""`trace`, `warm --pid` and `run` under Wine, with real Windows frameworks and the stand-in driver."""

import json
import re
import subprocess

import pytest

from support.binaries import old_modules
from support.doctor import finding
from support.environments import write
from support.real_programs import KERAS
from support.wine import TENSORFLOW, TORCH, build_dll, windows_path

pytestmark = pytest.mark.slow
# It has the driver load each module of a library, as the CUDA runtime does.
STALLING = """\
import ctypes, os, struct, sys
driver, library = ctypes.CDLL("nvcuda.dll"), ctypes.CDLL(sys.argv[1])
with open(sys.argv[1], "rb") as file: modules = file.read().split(struct.pack("<I", 0xBA55ED50))[1:]
driver.cuInit(0); print(os.getpid(), flush=True)
for each in modules: driver.cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), struct.pack("<I", 0xBA55ED50) + each)
"""
WORKERS = """\
import torch
if __name__ == "__main__":
    model = torch.nn.Linear(1, 1)
    for batch in torch.utils.data.DataLoader([torch.ones(1)], num_workers=1, multiprocessing_context="spawn"):
        model(batch).sum().backward()
"""
WEIGHTS = """\
import time, torch, tqdm
torch.manual_seed(0)
torch.save(torch.nn.Linear(3, 1).state_dict(), "model.pt")
print(torch.load("model.pt", weights_only=True))
"""


def traced(windows, *arguments, **options):
    saved = windows.profile / "trace.json"
    run = windows(arguments[0], "-o", saved, *arguments[1:], timeout=500, **options)
    assert run.returncode == 0, run.stderr
    return json.loads(saved.read_text(encoding="utf-8"))


@pytest.fixture
def stalling(venv):
    library = build_dll(venv / "cublas64_10.dll", modules=old_modules())
    return [venv / "Scripts/python.exe", write(venv / "stall.py", STALLING), library]


def test_the_drivers_compiler_is_named_with_its_library(windows, stalling):
    report = traced(windows, "trace", *stalling, env={"STAND_IN_RATE": "8"})
    seen = [(stall["cause"], stall["location"], stall["confidence"]) for stall in report["stalls"]]
    assert ("ptx-jit", "stall.py:5", "certain") in seen, report["stalls"]
    assert "cublas64_10.dll" in finding(report, "ptx-jit")["title"]


def test_warm_compiles_for_a_stalled_process(windows, stalling):
    command, slow = ["wine", *map(windows_path, stalling)], windows.environment() | {"STAND_IN_RATE": "500"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=slow, **pipes) as program:
        try:
            run = windows("warm", "--pid", program.stdout.readline().strip().decode(), timeout=300)
        finally:
            windows.shut_down()
    assert (run.returncode, "20 cached of 20" in run.stdout) == (0, True), run.stdout + run.stderr


def test_trace_tf_gives_the_phases_of_real_tensorflow(windows, venv):
    report = traced(windows, "trace-tf", "--until-ready", "--python", TENSORFLOW, write(venv / "train.py", KERAS))
    assert {"import tensorflow", "first step"} <= {stage["name"] for stage in report["stages"]}
    assert (report["frameworks"][0]["version"], report["ended"]) == ("2.3.0", "ready")


def test_one_script_is_lined_up_by_cause_with_its_trace_on_linux(windows, venv, doctor, torch_python, tmp_path):
    script = write(venv / "train.py", WORKERS)
    report = traced(windows, "trace", TORCH, script)
    assert {each["location"] for each in report["stalls"] if each["cause"] == "input-pipeline"} == {"train.py:4"}
    # A data worker's socket lies there, and pytest's folders are too long for its address.
    del doctor.environ["TMPDIR"]
    doctor("trace", "-o", tmp_path / "linux.json", torch_python, script)
    compared = doctor.report("compare", windows.profile / "trace.json", tmp_path / "linux.json")
    both = {row["name"] for row in compared["rows"] if row["a"] and row["b"]}
    assert {"import torch", "wait for data", "start Python"} <= both


@pytest.mark.parametrize(("python", "source"), [(TORCH, WEIGHTS), (TENSORFLOW, KERAS)], ids=["PyTorch", "TensorFlow"])
def test_a_spare_gives_a_real_frameworks_result(windows, venv, python, source):
    # One Python starts them all, so that they share a console.
    driving = (
        "import json, subprocess as s, sys, time\n"
        "tool, command = [sys.executable, '-m', 'wslgpu_doctor', 'run'], sys.argv[1:]\n"
        "def start(*words): return ascii(s.run(words, input=b'', capture_output=True).stdout)\n"
        "first = start(*tool, '--allow', 'slow-import', '--', *command)\n"
        "while any(map(start(*tool, '--list').count, ('importing', 'comes when'))): time.sleep(2)\n"
        "print(json.dumps([first, start(*tool, '--', *command), start(*tool, '--list', '--stop')]))"
    )
    first, served, listing = windows.python(driving, python, write(venv / "main.py", source), timeout=500)
    assert "Last start  from a spare" in listing, listing
    assert served == first and re.search(r"\d\.\d{4}", served)
