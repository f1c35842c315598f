"""Stopping a program never replaces a good file with an early one, and never leaves one half written."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from support import checkpoints
from support.fixing import snapshot
from support.slow_starts import free_port
from support.waiting import wait_until
from wslgpu_doctor.system.process_family import is_alive

# The two calls that mark a Keras step.
KERAS = """\
class CallbackList:
    def on_train_batch_begin(self): pass
    def on_train_batch_end(self): pass
"""
OPENING = """\
import atexit, os, shutil, signal, sys, threading, time
from keras.callbacks import CallbackList
def step():
    CallbackList().on_train_batch_begin()
    CallbackList().on_train_batch_end()
def save(text, path="out/model.pt", seconds=0):
    with open(path, "w") as file:
        time.sleep(seconds)
        file.write(text)
"""
BY_STEP, BY_TEXT = ["--until-ready"], ["--until-ready", "--ready-on", "READY"]


@pytest.fixture
def model(write):
    write("keras/callbacks.py", KERAS)
    return write("out/model.pt", "step 500")


@pytest.fixture
def stopped(doctor, traced, write, model):
    """Whether the tool stopped it, and the report."""

    def stopped(source, options=BY_STEP):
        run, report = traced(doctor, "python", write("train.py", OPENING + source).name, options=options, timeout=60)
        assert run.returncode == 0, run.stderr
        return report["program"]["ended_by_tool"], report

    return stopped


@pytest.mark.sampled
@pytest.mark.parametrize("options", [BY_STEP, BY_TEXT], ids=["step", "text"])
def test_no_handler_saves_an_early_model(stopped, model, options):
    source = """\
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
atexit.register(save, "at exit")
try:
    step()
    print("READY")
    time.sleep(200)
finally:
    save("step 1", seconds=4)
"""
    assert (stopped(source, options)[0], model.read_text()) == (True, "step 500")


def test_a_save_right_after_the_first_step_never_happens(stopped, model):
    assert (stopped("step()\nsave('step 1')\ntime.sleep(200)")[0], model.read_text()) == (True, "step 500")


def test_a_save_right_after_the_text_is_undone_by_the_rest_of_the_run_if_it_happens(stopped, model):
    was_stopped, _ = stopped("print('READY')\nsave('step 1')\ntime.sleep(2)\nsave('step 1000')", BY_TEXT)
    assert model.read_text() == ("step 500" if was_stopped else "step 1000")


@pytest.mark.sampled
@pytest.mark.parametrize(
    "early",
    ["save('step 0')", "save('step 0', 'out/new'); os.replace('out/new', 'out/model.pt')", "os.remove('out/model.pt')"],
)
def test_a_program_that_has_replaced_a_file_already_runs_to_its_end(stopped, model, early):
    was_stopped, report = stopped(f"{early}\nstep()\ntime.sleep(1)\nsave('step 1000')")
    assert (was_stopped, model.read_text(), report["program"]["ready_by"]) == (False, "step 1000", "step")
    assert "out/model.pt" in report["notes"][-1]


@pytest.mark.sampled
@pytest.mark.parametrize("options", [BY_STEP, BY_TEXT], ids=["step", "text"])
def test_a_save_in_the_background_is_waited_for(stopped, tmp_path, options):
    source = """\
threading.Thread(target=save, args=("whole", "out/new.pt", 3)).start()
while not os.path.exists("out/new.pt"): pass
step()
print("READY")
time.sleep(200)
"""
    assert (stopped(source, options)[0], (tmp_path / "out/new.pt").read_text()) == (True, "whole")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["results.csv", "../elsewhere/results.csv"])
def test_results_that_are_written_all_through_a_run_are_completed(doctor, traced, write, model, tmp_path, name):
    write("work/keras/callbacks.py", KERAS)
    results = write(f"work/{name}", "old\n")
    source = f"with open({name!r}, 'w') as file:\n    for row in 'abc': step(); print(row, file=file)"
    script = write("work/train.py", OPENING + source)
    traced(doctor, "python", script.name, options=BY_STEP, cwd=script.parent)
    assert results.read_text() == "a\nb\nc\n"


def test_logs_settings_and_new_tables_do_not_hold_a_stop_up(stopped, write):
    for name in ("train.log", "config.json", "history.txt"):
        write(name, "earlier")
    source = """\
save("{}", "config.json")
held = open("train.log", "w"), open("history.txt", "a"), open("metrics.csv", "w"), open("out/model.pt", "r+")
step()
time.sleep(200)
"""
    assert stopped(source)[0]


def test_a_server_leaves_no_process_and_no_shared_memory(doctor, traced, write, tmp_path):
    source = """\
import os, socket, subprocess, sys, time
from multiprocessing import shared_memory
memory = shared_memory.SharedMemory(create=True, size=1)
deaf = subprocess.Popen(["sh", "-c", "trap '' TERM; exec env -i sleep 600"], start_new_session=True)
orphan = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
print(memory.name, os.getpid(), deaf.pid, orphan, flush=True)
socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()
"""
    port = free_port()
    run, _ = traced(doctor, "python", write("serve.py", source), port, options=["--until-ready", "--ready-port", port])
    memory, *pids = run.stdout.split()
    left = [pid for pid in map(int, pids) if psutil.pid_exists(pid) and is_alive(psutil.Process(pid))]
    assert (run.returncode, len(pids), left, os.path.exists(f"/dev/shm/{memory}")) == (0, 3, [], False)


def test_a_program_in_a_container_is_not_stopped_from_outside(doctor, traced, write, tmp_path):
    write("bin/docker", "#!/bin/sh\necho READY; sleep 2; echo done").chmod(0o755)
    assert "run the tool in there" in doctor.refusal("trace", *BY_TEXT, "--", "bin/docker", "run")
    run, report = traced(doctor, "sh", "-c", "bin/docker run; true", options=BY_TEXT)
    assert (run.stdout, "through docker" in report["notes"][-1]) == ("READY\ndone\n", True)


@pytest.mark.sampled
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["tool", "group"])
def test_a_second_ctrl_c_waits_for_the_save(doctor, write, model, send):
    # A terminal's Ctrl-C reaches the program as in a plain run, so there it must guard its save, as Lightning does.
    guard = "signal.signal(signal.SIGINT, signal.SIG_IGN)" if send is os.killpg else "pass"
    source = f"""\
try:
    print(flush=True)
    time.sleep(200)
finally:
    {guard}
    save("step 900", seconds=4)
    time.sleep(200)
"""
    with doctor.start("trace", "python", write("train.py", OPENING + source), start_new_session=True) as tool:
        tool.stdout.readline()
        send(tool.pid, signal.SIGINT)
        wait_until(lambda: not model.read_text())
        # Two signals that come at once are one.
        time.sleep(1)
        send(tool.pid, signal.SIGINT)
        tool.communicate(timeout=60)
    assert (tool.returncode, model.read_text()) == (-signal.SIGTERM, "step 900")


@pytest.mark.sampled
@pytest.mark.parametrize("channel", [os.pipe, os.openpty])
@pytest.mark.parametrize("options", [[], BY_STEP], ids=["trace", "until-ready"])
def test_the_program_outlives_a_killed_tool_with_its_output(doctor, write, model, channel, options):
    source = """\
print("begun", flush=True)
while not os.path.exists("go"): time.sleep(0.05)
for _ in range(3): step(); print("more", flush=True); time.sleep(0.1)
save("step 1000")
"""
    reading, writing = channel()
    tool = doctor.start(
        "trace", *options, "python", write("train.py", OPENING + source), stdout=writing, stderr=writing
    )
    os.close(writing)
    with open(reading, "rb") as output:
        output.readline()
        tool.kill()
        tool.wait()
        write("go", "")
        assert [output.readline().strip() for _ in range(3)] == [b"more"] * 3
    wait_until(lambda: model.read_text() == "step 1000")


@pytest.mark.slow
@pytest.mark.parametrize(("environment", "name"), checkpoints.CASES)
def test_real_checkpoints_stay_as_they_were(request, doctor, traced, write, tmp_path, environment, name):
    command = [request.getfixturevalue(environment), write("train.py", checkpoints.SCRIPTS[name])]
    subprocess.run(command, env=doctor.environment(), cwd=tmp_path, check=True, capture_output=True)
    before = snapshot(tmp_path / "out")
    run, report = traced(doctor, *command, options=BY_STEP)
    assert (run.returncode, report["program"]["ended_by_tool"]) == (0, True), run.stderr
    assert snapshot(tmp_path / "out") == before != {}


@pytest.mark.slow
def test_a_checkpoint_that_only_the_script_names_is_known_from_torch_save(doctor, traced, write, torch_python):
    model = write("elsewhere/model.pt", "step 500")
    source = f"""\
import torch
weight = torch.ones(1, requires_grad=True)
for step in range(3):
    torch.save(step, {str(model)!r})
    weight.sum().backward()
"""
    script = write("work/train.py", source)
    _, report = traced(doctor, torch_python, script.name, options=BY_STEP, cwd=script.parent)
    saved = subprocess.check_output([torch_python, "-c", "import sys, torch; print(torch.load(sys.argv[1]))", model])
    assert (report["program"]["ended_by_tool"], saved) == (False, b"2\n")


def test_the_line_that_says_ready_is_let_end(doctor):
    """The limit is raised, so that a crowded machine makes no difference."""
    tool = "import wslgpu_doctor.cli as cli, wslgpu_doctor.trace.stopping as s; s._LINE_SECONDS = 5; cli.main()"
    script = "printf READY; sleep 0.7; echo; exec sleep 200"
    assert doctor("trace", *BY_TEXT, "sh", "-c", script, command=[sys.executable, "-c", tool]).stdout == "READY\n"
