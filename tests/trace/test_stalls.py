"""Real programs, stalling in the stand-in driver and in innocent ways."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.binaries import build, build_cublas, module, old_modules
from support.doctor import finding, problems, stage
from support.waiting import wait_until
from wslgpu_doctor.trace.context import TraceContext

SIX_SECONDS = {"STAND_IN_RATE": "1.5"}
SCRIPT = """\
import ctypes, sys, time
def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end: pass
def create(path):
    started = time.monotonic()
    ctypes.CDLL(path).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
    return time.monotonic() - started
"""
C_PROGRAM = """
#include <stdio.h>
#include <time.h>
int cublasCreate_v2(void **);
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
int main(void) {
    void *handle;
    for (double end = now() + 2.5; now() < end;) continue;
    double started = now();
    cublasCreate_v2(&handle);
    printf("%f\\n", now() - started);
    for (double end = now() + 2.5; now() < end;) continue;
}
"""


def long_stalls(report):
    return [stall for stall in report["stalls"] if stall["seconds"] >= 1]


def compiles(report):
    return [stall for stall in report["stalls"] if stall["cause"] == "ptx-jit"]


@pytest.fixture
def darknet(tmp_path, cublas):
    return build(tmp_path / "darknet", source=C_PROGRAM, needs=[cublas], rpath=cublas.parent, program=True)


def test_a_library_that_was_read_before_the_gpu_was_known_is_still_a_suspect(gpu_doctor, cublas):
    with ThreadPoolExecutor(4) as pool:
        setting = TraceContext(gpu_doctor.environment(), pool)
        setting.library(str(cublas))
        wait_until(lambda: setting.compiling(str(cublas)))


@pytest.mark.slow
@pytest.mark.parametrize("cache", [{}, {"CUDA_CACHE_DISABLE": "1"}], ids=["cache", "no-cache"])
def test_a_compile_is_named_and_timed(gpu_doctor, traced, write, cublas, cache):
    script = write("train.py", SCRIPT + "compute(2.5)\nprint(create(sys.argv[1]))\n")
    run, report = traced(gpu_doctor, sys.executable, script, cublas, env=SIX_SECONDS | cache)
    assert finding(report, "ptx-jit")["seconds"] == pytest.approx(float(run.stdout), rel=0.1)
    [stall] = compiles(report)
    assert (stall["library"], stall["location"], stall["confidence"]) == ("libcublas.so.10", "train.py:7", "certain")
    # With no write to the cache to time it by, its start is put halfway between two looks, and so may be early.
    assert stage(report, "compile libcublas.so.10")["start"] > (2 if "CUDA_CACHE_DISABLE" in cache else 2.5)
    assert re.search(r"compiling PTX for libcublas.so.10, called from train.py:7; about \d+ s left", run.stderr)
    assert [(each["name"], each["use"]) for each in report["libraries"]] == [("libcublas.so.10", "start")]


@pytest.mark.slow
def test_one_call_that_sets_the_driver_up_and_then_compiles(gpu_doctor, traced, write, cublas):
    script = write("train.py", SCRIPT + "create(sys.argv[1])\n")
    _, report = traced(
        gpu_doctor, sys.executable, script, cublas, env=SIX_SECONDS | {"STAND_IN_FAULT": "cuInit:spin=4"}
    )
    assert [stall["cause"] for stall in long_stalls(report)] == ["driver-call", "ptx-jit"]
    assert finding(report, "ptx-jit")["seconds"] == pytest.approx(6, rel=0.15)


@pytest.mark.slow
def test_a_driver_that_is_slow_to_start_is_named(gpu_doctor, traced, write):
    script = write("train.py", "import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\n")
    run, report = traced(gpu_doctor, sys.executable, script, env={"STAND_IN_FAULT": "cuInit:sleep=12"})
    assert problems(report) == ["slow-stage"]
    assert "waiting for the GPU driver" in run.stderr


@pytest.mark.slow
def test_a_stall_is_explained_while_it_lasts(gpu_doctor, write, cublas):
    script = write("train.py", SCRIPT + "create(sys.argv[1])\n")
    with gpu_doctor.start("trace-tf", script, cublas, env={"STAND_IN_RATE": "40"}) as tool:
        first_line = tool.stderr.readline()
        tool.terminate()
        report = tool.stderr.read()
    assert b"compiling PTX for libcublas.so.10" in first_line
    assert b"the driver had to compile GPU code" in report


@pytest.mark.slow
def test_a_c_program_behind_a_launcher_is_judged_by_the_cache(gpu_doctor, traced, write, darknet):
    launcher = write("run.sh", f"#!/bin/sh\n{darknet} | cat\necho done >&2\n")
    launcher.chmod(0o755)
    run, report = traced(gpu_doctor, launcher, env=SIX_SECONDS)
    jit = finding(report, "ptx-jit")
    assert (jit["seconds"], jit["confidence"]) == (pytest.approx(float(run.stdout), rel=0.1), "likely")
    assert "likely compiling PTX for libcublas.so.10" in run.stderr
    assert "not a Python" in report["notes"][0]

    _, again = traced(gpu_doctor, launcher, env=SIX_SECONDS)
    cached = finding(again, "ptx-jit")
    assert (compiles(again), cached["severity"], cached["seconds"]) == ([], "warning", None)
    assert "cached" in " ".join(cached["details"])


@pytest.mark.slow
def test_the_cache_is_the_one_that_the_launcher_or_the_script_chose(gpu_doctor, traced, write, darknet, tmp_path):
    _, report = traced(gpu_doctor, "env", f"CUDA_CACHE_PATH={tmp_path}/chosen", darknet, env={"STAND_IN_RATE": "1"})
    assert (report["cache"]["entries"], len(compiles(report))) == (20, 1)
    write("jax/__init__.py", "")
    _, report = traced(gpu_doctor, "python", "-c", "import os; os.environ['CUDA_CACHE_MAXSIZE'] = '4G'; import jax")
    assert "cache-size-invalid" in problems(report)


@pytest.mark.slow
def test_two_libraries_get_their_own_shares(gpu_doctor, traced, write, cublas, tmp_path):
    other = build_cublas(tmp_path / "libcudnn.so.7", old_modules(12))
    script = write("train.py", SCRIPT + "print(create(sys.argv[1]))\nprint(create(sys.argv[2]))\n")
    run, report = traced(gpu_doctor, sys.executable, "-u", script, cublas, other, env=SIX_SECONDS)
    assert [(stall["library"], stall["seconds"]) for stall in compiles(report)] == [
        (library.name, pytest.approx(float(seconds), rel=0.15))
        for library, seconds in zip((cublas, other), run.stdout.split(), strict=True)
    ]


@pytest.mark.slow
def test_a_talkative_thread_does_not_hide_a_compile(gpu_doctor, traced, write, cublas):
    talk = "def talk():\n    while True: print('.', file=sys.stderr); time.sleep(0.2)\n"
    start = "import threading; threading.Thread(target=talk, daemon=True).start()\n"
    script = write("train.py", SCRIPT + talk + start + "print(create(sys.argv[1]))\ncompute(2)\n")
    run, report = traced(gpu_doctor, sys.executable, script, cublas, env=SIX_SECONDS)
    assert finding(report, "ptx-jit")["seconds"] == pytest.approx(float(run.stdout), rel=0.1)


@pytest.mark.slow
def test_where_py_spy_may_not_attach_the_cause_is_likely_and_the_line_is_still_named(
    gpu_doctor, traced, write, cublas, tmp_path
):
    """As Docker's default profile once did, a seccomp filter refuses ptrace and process_vm_readv."""
    if os.uname().machine != "x86_64":
        pytest.skip("needs x86-64")
    source = """
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <unistd.h>
    int main(int count, char **words) {
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, 101, 1, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ, 310, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1),
            BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
        struct sock_fprog filter = {5, steps};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 77;
        return execv(words[1], words + 1);
    }
    """
    confined = build(tmp_path / "confined", source=source, program=True)
    script = write("train.py", SCRIPT + "print(create(sys.argv[1]))\n")

    def confined_doctor(*arguments, env):
        command = [confined, sys.executable, "-m", "wslgpu_doctor", *arguments]
        run = subprocess.run(command, env=gpu_doctor.environment(env), capture_output=True, text=True)
        return pytest.skip("needs seccomp") if run.returncode == 77 else run

    run, report = traced(confined_doctor, sys.executable, script, cublas, env=SIX_SECONDS)
    [stall] = compiles(report)
    assert (stall["confidence"], stall["library"], stall["location"]) == ("likely", "libcublas.so.10", "train.py:7")
    assert stall["seconds"] == pytest.approx(float(run.stdout), rel=0.1)
    assert "py-spy" in report["notes"][0]


@pytest.mark.slow
def test_without_py_spy_the_program_itself_gives_its_line(gpu_doctor, traced, write, cublas, tmp_path):
    write("refusing/py_spy-0.4.0.dist-info/METADATA", "Name: py-spy\nVersion: 0.4.0\n")
    write("refusing/bin/py-spy", "#!/bin/sh\necho 'Permission Denied: Try running again' >&2\nexit 1\n").chmod(0o755)
    script = write("train.py", SCRIPT + "print(create(sys.argv[1]))\n")
    write("site/sitecustomize.py", "import sys; sys.path.insert(0, 'refusing')")
    variables = SIX_SECONDS | {"PYTHONPATH": tmp_path / "site"}
    run, report = traced(gpu_doctor, sys.executable, script, cublas, env=variables)
    assert "likely compiling PTX for libcublas.so.10, called from train.py:7" in run.stderr
    assert finding(report, "ptx-jit")["seconds"] == pytest.approx(float(run.stdout), rel=0.1)
    assert "--cap-add SYS_PTRACE" in report["notes"][0]


@pytest.mark.slow
def test_computing_beside_a_library_that_is_never_called_raises_nothing(gpu_doctor, traced, write, cublas):
    script = write("train.py", SCRIPT + "ctypes.CDLL(sys.argv[1]); ctypes.CDLL('libcuda.so.1')\ncompute(5.5)\n")
    run, report = traced(gpu_doctor, sys.executable, script, cublas)
    assert [(stall["cause"], stall["location"]) for stall in report["stalls"]] == [("user-code", "train.py:4")]
    assert "running its own code, at train.py:4" in run.stderr
    assert "ptx-jit" not in problems(report)


@pytest.mark.slow
def test_innocent_waits_follow_each_other(doctor, traced, write):
    write("slow.py", "import time\ntime.sleep(4)\n")
    script = write(
        "train.py",
        "import socket, subprocess, time\n"
        "import slow; print(flush=True)\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "client = socket.create_connection(server.getsockname(), timeout=4)\n"
        "try: client.recv(1)\n"
        "except TimeoutError: print(flush=True)\n"
        "time.sleep(4)\n",
    )
    _, report = traced(doctor, sys.executable, script)
    assert [(stall["cause"], stall["location"], stall["seconds"]) for stall in long_stalls(report)] == [
        (cause, location, pytest.approx(4, abs=1))
        for cause, location in (("import", "slow.py:2"), ("silent-peer", "train.py:5"), ("blocked", "train.py:7"))
    ]
    assert problems(report) == []


def test_a_wait_for_input_is_called_that(doctor, write):
    with doctor.start("trace-tf", write("ask.py", "print(input())"), stdin=subprocess.PIPE) as tool:
        assert tool.stderr.readline() == b"wslgpu-doctor: waiting for input, called from ask.py:1\n"
        assert tool.communicate(b"yes\n")[0] == b"yes\n"


@pytest.mark.slow
def test_a_program_that_prints_steadily_is_not_talked_over(doctor, traced):
    run, report = traced(doctor, sys.executable, "-uc", "import time\nfor _ in range(25): print(); time.sleep(0.2)")
    assert (problems(report), run.stderr) == ([], "")


def test_the_programs_own_messages_are_read(doctor, traced):
    message = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    run, report = traced(doctor, sys.executable, "-c", f"print('x' * 99 * 10000); raise SystemExit({message!r})")
    assert run.returncode == 1
    assert problems(report) == ["no-kernel-image", "program-failed"]


@pytest.mark.parametrize("status", [0, 1])
def test_a_fault_in_the_headline_does_not_hide_that_the_program_failed(doctor, traced, status):
    message = "failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected"
    _, report = traced(doctor, sys.executable, "-c", f"print({message!r}); raise SystemExit({status})")
    assert problems(report)[0] != "program-failed"
    assert report["headline"].endswith(". The program then failed.") == bool(status)


@pytest.mark.slow
def test_a_launcher_that_imports_the_framework_is_not_taken_for_its_worker(doctor, traced, write):
    write("torch/__init__.py", "class cuda: device_count = lambda: 1")
    write("train.py", SCRIPT + "import torch\ncompute(6)\n")
    launcher = """\
import subprocess, sys, time, torch
torch.cuda.device_count()
worker = subprocess.Popen([sys.executable, "train.py"])
while worker.poll() is None: time.sleep(0.1)
"""
    _, report = traced(doctor, "python", write("torchrun.py", launcher))
    longest = max(report["stalls"], key=lambda stall: stall["seconds"])
    assert (longest["cause"], longest["location"]) == ("user-code", "train.py:4")


@pytest.mark.slow
def test_a_tool_that_is_slow_to_start_still_times_the_whole_compile(gpu_doctor, traced, write, cublas):
    """Several modules are in the cache before its first look."""
    slow = "import sys, time\nsys.addaudithook(lambda kind, on: kind == 'import' and on[0] == {!r} and time.sleep(3))"
    folder = write("slow/sitecustomize.py", slow.format("wslgpu_doctor.trace.watch")).parent
    script = write("train.py", SCRIPT + "print(create(sys.argv[1]))\n")
    variables = {"STAND_IN_RATE": "2", "PYTHONPATH": folder}
    run, report = traced(gpu_doctor, sys.executable, "-I", script, cublas, env=variables)
    assert finding(report, "ptx-jit")["seconds"] == pytest.approx(float(run.stdout), rel=0.1)


@pytest.mark.slow
def test_the_time_left_counts_only_what_is_not_cached(gpu_doctor, write, tmp_path):
    cached = [module("compute_70", ptx_bytes=1_000_000 + index * 1000) for index in range(60)]
    gpu_doctor("warm", "--library", build(tmp_path / "libpart.so", cached), env={"STAND_IN_RATE": "0"})
    library = build_cublas(tmp_path / "libcublas.so.10", [*cached, *old_modules(25)])
    script = write("train.py", SCRIPT + "create(sys.argv[1])\n")
    with gpu_doctor.start("trace-tf", script, library, env={"STAND_IN_RATE": "3"}, text=True) as tool:
        first_line = tool.stderr.readline()
        tool.terminate()
        tool.communicate()
    # All 67 MB would be 200 s.
    assert int(re.search(r"about (\d+) s left", first_line)[1]) <= 30


@pytest.mark.slow
def test_a_program_under_timeout_is_the_one_that_is_sampled(gpu_doctor, traced, write, cublas):
    script = write("train.py", SCRIPT + "create(sys.argv[1])\n")
    _, report = traced(gpu_doctor, "timeout", "100", sys.executable, script, cublas, env={"STAND_IN_RATE": "1"})
    assert ({stall["location"] for stall in compiles(report)}, report["notes"]) == ({"train.py:7"}, [])
