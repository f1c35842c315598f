"""Exceptions, fatal errors, and the stacks of programs that were stopped or looked into."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.doctor import finding
from support.logs import analyzed, logging, verdict, written

FAILED = [("program-failed", None)]
# It waits for a connection that is accepted and never answered.
ASKS = """
import socket, urllib.request
server = socket.create_server(("127.0.0.1", 0))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(flush=True)
opener.open(f"http://127.0.0.1:{server.getsockname()[1]}/")
"""


def output_of(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.fixture
def waiting(tmp_path):
    """Starts a script, and gives its process once that has printed a line and gone on to wait."""
    started = []

    def start(script, python=sys.executable):
        (tmp_path / "train.py").write_text(f"import signal\nsignal.signal(2, signal.default_int_handler)\n{script}")
        process = subprocess.Popen([python, "train.py"], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        started.append(process)
        process.stdout.readline()
        time.sleep(1)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def interrupted(process):
    process.send_signal(signal.SIGINT)
    return process.communicate()[1]


@pytest.mark.parametrize("prefix", ["", "[rank1]: ", "web-1  | ", "(Engine pid=7) ERROR 01-02 10:00:00 [core.py:9] "])
@pytest.mark.parametrize(
    ("script", "last_line"),
    [
        ("{}['size']", "KeyError: 'size'"),
        ("import queue; raise queue.Full('no room')", "queue.Full: no room"),
        ("class OutOfCheese(Exception): pass\nraise OutOfCheese('redo')", "OutOfCheese: redo"),
        ("try: 1 / 0\nexcept Exception as error: raise ValueError('bad') from error", "ValueError: bad"),
    ],
)
def test_an_exception_is_reported_by_its_last_line(script, last_line, prefix):
    report = analyzed("".join(prefix + line for line in output_of(script).splitlines(keepends=True)))
    assert report["headline"] == "The start ended with an error."
    assert finding(report, "program-failed")["title"] == f"The start ended with: {last_line}"


def test_a_launchers_own_exception_is_not_the_cause():
    inner = f"import subprocess; subprocess.run([{sys.executable!r}, '-c', 'import nothing_here'], check=True)"
    assert "nothing_here'" in finding(analyzed(output_of(inner)), "program-failed")["title"].partition("ModuleNot")[2]


@pytest.mark.parametrize(
    "line",
    [
        "Segmentation fault (core dumped)",
        "python: a.cpp:42: int main(): Assertion `size > 0' failed.\nAborted",
        "[FAIL] The data was not found",
        "run.sh: line 3:  4242 Killed                  python train.py",
        "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc",
        "2024-01-01 10:00:00,000 - ERROR - The settings are not valid",
    ],
)
def test_a_fatal_error(line):
    assert verdict(f"Hello\n{line}\n") == FAILED


@pytest.mark.parametrize(
    "around",
    [
        "{}Uvicorn running on http://0.0.0.0:80",
        "step 1 loss=0.1234\n{}",
        "Exception ignored in: <function a>\n{}",
        "{}" + "It carries on.\n" * 70,
    ],
    ids=["ready later", "ready before", "ignored", "carried on"],
)
def test_an_exception_that_does_not_end_the_start(around):
    assert verdict(around.format(output_of("1 / 0"))) == []


@pytest.mark.parametrize(
    "line", ["CRITICAL:__main__:Starting to train", "ERROR: no kernel, falling back to a slow one"]
)
def test_a_level_alone_is_no_failure(line):
    assert verdict(line) == []


def test_an_exception_that_the_program_says_it_survives():
    assert verdict(output_of("1 / 0") + "That failed; will retry another way.") == []


def test_what_is_raised_on_the_way_out_after_ctrl_c():
    assert verdict("asyncio.exceptions.CancelledError\n" + output_of("raise KeyboardInterrupt")) == []


def test_tensorflow_that_was_only_imported_does_not_hide_the_error():
    imported = (
        "Could not load dynamic library 'cudart64_110.dll'\nIgnore above cudart dlerror if you do not have a GPU\n"
    )
    assert verdict(imported + output_of("1 / 0")) == [*FAILED, ("missing-library", None)]
    assert verdict(imported + "Using device: cuda\nEpoch 1/2") == []


def test_a_package_that_the_program_does_without_is_only_a_note(doctor, tmp_path):
    message = "ImportError: /env/site-packages/xformers/_C.so: undefined symbol: _ZN2at4_ops5zeros4callEv"
    script = f"import sys; print({message!r}, file=sys.stderr)"
    doctor("trace", "-o", tmp_path / "report.json", "--", sys.executable, "-c", script)
    traced = json.loads((tmp_path / "report.json").read_text())
    for report in (analyzed(f"{message}\nServer is ready"), traced):
        assert (finding(report, "extension-abi")["severity"], finding(report, "extension-abi")["subject"]) == (
            "info",
            "xformers",
        )


def test_a_users_folder_is_not_named_as_the_package_that_fails_to_load():
    message = "ImportError: /home/kim/my-packages/app/roi_align.so: undefined symbol: _ZN2at4_ops5zeros4callEv"
    assert finding(analyzed(message), "extension-abi")["subject"] == "roi_align"


def test_the_first_step_can_still_fail():
    assert verdict("Epoch 1/5\n" + output_of("1 / 0")) == FAILED


def test_a_known_fault_is_not_reported_twice_and_does_not_hide_another_error():
    assert verdict(output_of("raise RuntimeError('No CUDA GPUs are available')")) == [("no-device", None)]
    assert verdict("No CUDA GPUs are available\n" + output_of("1 / 0")) == [("no-device", None), *FAILED]


def test_a_later_start_that_works_outranks_one_that_failed():
    failed = [(0, "MyApp starts"), (1, "Reading"), output_of("1 / 0")]
    log = written([*failed, (600, "MyApp starts"), (1, "Server is ready")], stamp=logging)
    assert finding(analyzed(log), "program-failed")["severity"] == "info"


def test_a_wait_that_ends_in_an_exception_leads_and_the_exception_is_told():
    log = "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."
    assert verdict(log) == [("rendezvous-wait", 601), *FAILED]


def test_a_traceback_that_rich_drew():
    script = f"import rich.traceback; rich.traceback.install()\n{ASKS}"
    script = script.replace(
        "print(flush=True)", "import signal; signal.signal(14, signal.default_int_handler); signal.alarm(1)"
    )
    assert verdict(output_of(script)) == [("network-wait", None)]


def test_ctrl_c_in_a_request(waiting):
    wait = finding(analyzed(interrupted(waiting(ASKS))), "network-wait")
    assert (wait["severity"], wait["seconds"]) == ("warning", None)
    assert "train.py:8" in wait["details"][-1]


def test_ctrl_c_in_an_import(waiting, tmp_path):
    (tmp_path / "heavy.py").write_text("import time\nprint(flush=True)\ntime.sleep(60)")
    assert verdict(interrupted(waiting("import heavy"))) == [("slow-import", None)]


def test_ctrl_c_in_the_programs_own_code(waiting):
    traceback = interrupted(waiting("import time\ndef ponder():\n print(flush=True); time.sleep(60)\nponder()"))
    assert finding(analyzed(traceback), "unexplained-wait")["details"] == ("It stood in ponder (train.py:5).",)
    assert analyzed(b"Server is ready\n" + traceback)["stalls"] == ()


@pytest.mark.parametrize("options", [[], ["--native"]])
def test_a_py_spy_dump(waiting, options):
    command = [Path(sys.executable).with_name("py-spy"), "dump", *options, "--pid", str(waiting(ASKS).pid)]
    dump = subprocess.run(command, capture_output=True)
    if b"ermission" in dump.stderr:
        pytest.skip("py-spy may not read another process here")
    assert verdict(dump.stdout) == [("network-wait", None)]


def test_a_native_dump_in_the_drivers_compiler():
    frames = ["0x7f01 (libnvidia-ptxjitcompiler.so.580.65)", "cuModuleLoadData (libcuda.so.580.65)", "main (a.py:3)"]
    assert verdict(['Thread 71 (active): "MainThread"', *(f"    {frame}" for frame in frames)]) == [("ptx-jit", None)]


@pytest.mark.slow
def test_ctrl_c_at_pytorchs_build_lock(waiting, torch_python, tmp_path):
    (tmp_path / "lock").touch()
    script = "from torch.utils.file_baton import FileBaton\nprint(flush=True)\nFileBaton('lock').wait()"
    assert verdict(interrupted(waiting(script, torch_python))) == [("lock-wait", None)]


def test_a_handler_that_raises_keyboard_interrupt_is_not_where_it_stood(waiting):
    script = """\
import time
def signal_handler(*_): raise KeyboardInterrupt("terminated")
signal.signal(signal.SIGTERM, signal_handler)
def prepare(): time.sleep(60)
print(flush=True)
prepare()
"""
    process = waiting(script)
    process.terminate()
    assert "It stood in prepare" in finding(analyzed(process.communicate()[1]), "unexplained-wait")["details"][0]


def test_nccls_reason_outranks_the_launchers_error():
    log = "Last error:\nDuplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000\nerrors.ChildFailedError:"
    assert "Duplicate GPU" in finding(analyzed(log), "program-failed")["title"]
