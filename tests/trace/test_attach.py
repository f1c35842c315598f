"""Real processes that are stuck."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from support.doctor import finding, problems
from support.environments import write
from support.slow_starts import silent_port
from wslgpu_doctor import api
from wslgpu_doctor.trace.attaching import likely_processes

LOCKED = "import fcntl; print(flush=True); fcntl.flock(open('a.lock', 'w'), fcntl.LOCK_EX)"


@contextlib.contextmanager
def stuck(folder, *command):
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process, process.stdout.readline()
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_a_held_lock_is_named_with_its_holder_and_the_process_goes_on(doctor, tmp_path):
    with open(tmp_path / "a.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with stuck(tmp_path, "/bin/sh", "-c", f'{sys.executable} -c "{LOCKED}"; sleep 99') as (shell, _):
            report = doctor.report("attach", shell.pid, "--seconds", "1")
            assert str(psutil.Process(shell.pid).children()[0].pid) in doctor("attach").stdout
            assert shell.poll() is None
    assert (problems(report), "waiting for a lock file" in report["headline"]) == (["lock-wait"], True)
    assert f"a.lock. Process {os.getpid()} " in finding(report, "lock-wait")["title"]


def test_the_list_shows_a_script_however_long_its_folder_is(doctor, tmp_path):
    script = write(tmp_path / ("my folder " * 9) / "nap.py", "import time\nprint(flush=True)\ntime.sleep(99)")
    with stuck(tmp_path, sys.executable, script):
        assert "  python nap.py\n" in doctor("attach").stdout


def test_a_wrapper_that_waits_for_a_signal_leads_to_its_child(doctor, tmp_path):
    write(tmp_path / "nap.py", "import time\nprint(flush=True)\ntime.sleep(99)")
    with stuck(tmp_path, "timeout", "--foreground", "99", sys.executable, "nap.py") as (wrapper, _):
        assert doctor.report("attach", wrapper.pid, "--seconds", "1")["headline"].endswith("at nap.py:3.")


def test_a_stopped_process_is_called_suspended_whatever_its_stack_shows(doctor, tmp_path):
    write(tmp_path / "slow.py", "import os, signal\nprint(flush=True)\nos.kill(os.getpid(), signal.SIGSTOP)")
    with stuck(tmp_path, sys.executable, "-c", "import slow") as (process, _):
        screen = doctor("attach", process.pid, "--seconds", "1").stdout
        assert psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    assert screen.startswith(f"Process {process.pid} is sitting suspended, at slow.py:3.")
    assert "kill -CONT" in " ".join(screen.split())


def test_a_parent_that_waits_for_a_stopped_child_is_suspended_too(doctor, tmp_path):
    parent = "import subprocess; subprocess.run(['sh', '-c', 'echo; kill -STOP $$'])"
    with stuck(tmp_path, sys.executable, "-c", parent) as (process, _):
        assert "is sitting suspended" in doctor.report("attach", process.pid, "--seconds", "1")["headline"]


def test_the_list_has_servers_and_busy_programs_but_not_idle_ones_or_the_tool(doctor, tmp_path):
    shutil.copy("/bin/sh", tmp_path / "llama-server")
    commands = {
        "server": (tmp_path / "llama-server", "-c", "echo; kill -STOP $$"),
        "busy": ("/bin/sh", "-c", "echo; while :; do :; done"),
        "idle": ("/bin/sh", "-c", "echo; sleep 99"),
    }
    with contextlib.ExitStack() as stack:
        pids = {name: stack.enter_context(stuck(tmp_path, *command))[0].pid for name, command in commands.items()}
        tool = stack.enter_context(doctor.start("attach", pids["idle"], "--seconds", "99"))
        stack.callback(tool.kill)
        listed = {each.pid: each for each in likely_processes()}
    assert [name for name, pid in {**pids, "tool": tool.pid}.items() if pid in listed] == ["server", "busy"]
    assert (listed[pids["server"]].stopped, listed[pids["busy"]].stopped) == (True, False)


@pytest.mark.slow
def test_a_moment_of_importing_is_no_warning(doctor, tmp_path):
    write(tmp_path / "slow.py", "print(flush=True)\nwhile True: pass")
    with stuck(tmp_path, sys.executable, "-c", "import slow") as (process, _):
        report = doctor.report("attach", process.pid, "--seconds", "1")
    assert (finding(report, "slow-import")["severity"], report["ended"]) == ("info", "running")


def test_without_a_stack_the_socket_still_tells_and_the_way_to_more_is_given(doctor, tmp_path):
    write(tmp_path / "refusing/py_spy-0.4.0.dist-info/METADATA", "Name: py-spy\nVersion: 0.4.0\n")
    write(tmp_path / "refusing/bin/py-spy", "#!/bin/sh\necho 'Permission Denied' >&2\nexit 1\n").chmod(0o755)
    write(tmp_path / "site/sitecustomize.py", "import sys; sys.path.insert(0, 'refusing')")
    port = silent_port()
    waiting = f"import socket; s = socket.create_connection(('127.0.0.1', {port})); print(flush=True); s.recv(1)"
    with stuck(tmp_path, sys.executable, "-c", waiting) as (process, _):
        report = doctor.report("attach", process.pid, "--seconds", "1", env={"PYTHONPATH": tmp_path / "site"})
    assert finding(report, "network-wait")["subject"] == f"127.0.0.1:{port}"
    assert report["notes"][0].endswith(f"-m wslgpu_doctor attach {process.pid}")


@pytest.mark.slow
def test_a_notebook_is_placed_by_its_cell_and_its_line_of_code(doctor, tmp_path, torch_python):
    client = """\
import sys, time, jupyter_client.manager
manager, client = jupyter_client.manager.start_new_kernel(independent=False)
client.execute("import time\\nprint('go', flush=True)\\ntime.sleep(99)\\n")
while client.get_iopub_msg()["msg_type"] != "stream": pass
print(manager.provisioner.pid, flush=True)
time.sleep(99)
"""
    with stuck(tmp_path, torch_python, "-c", client) as (_, pid):
        try:
            headline = doctor.report("attach", int(pid))["headline"]
        finally:
            os.kill(int(pid), signal.SIGKILL)
    assert headline.endswith("at the running cell, line 3: time.sleep(99).")


def test_a_wrong_or_vanished_pid_gets_one_line(doctor):
    with subprocess.Popen(["true"]) as gone:
        pass
    for pid in (gone.pid, 0, 10**30):
        assert f"there is no process {pid}" in doctor.refusal("attach", pid)


def test_another_users_process_is_refused_with_the_command_that_may(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    with pytest.raises(api.DoctorError, match=r"another user's.*sudo .* attach"):
        api.attach(os.getppid())
