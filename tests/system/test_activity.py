"""A real process on a real connection, moved on at chosen moments of a reading."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from support.waiting import wait_until
from wslgpu_doctor.system.linux.activity import ActivityMeter, _threads, waiting_for
from wslgpu_doctor.system.linux.mappings import files_in_use

CLIENT = """\
import socket, sys
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
input()
while client.recv(1) == b".": client.send(b".")
input()
"""


@pytest.fixture
def client():
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [sys.executable, "-c", CLIENT, str(server.getsockname()[1])]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process, server.accept()[0] as peer:

            def settle(wait):
                # Twice, as the kernel counts a sleep just after it shows it.
                for _ in range(2):
                    wait_until(lambda: waiting_for(process.pid)[0] == wait)
                    time.sleep(0.05)

            try:
                settle("input")
                yield SimpleNamespace(
                    pid=process.pid,
                    begin=lambda: (process.stdin.write(b"\n"), settle("network")),
                    feed=lambda: (peer.send(b"."), peer.recv(1), settle("network")),
                    end=lambda: (peer.send(b"!"), settle("input")),
                    rest=lambda: None,
                )
            finally:
                process.kill()


@pytest.mark.parametrize(
    ("before", "during", "receiving"),
    [
        ("rest", ["begin", "rest", "rest"], False),
        ("rest", ["rest", "begin", "rest"], False),
        ("begin", ["rest", "rest", "end"], False),
        ("begin", ["rest", "feed", "rest"], True),
        ("rest", ["begin", "rest", "feed"], True),
    ],
)
def test_only_a_wake_up_within_the_wait_is_data_arriving(client, monkeypatch, before, during, receiving):
    getattr(client, before)()
    steps = iter(during)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: getattr(client, next(steps))())
    monkeypatch.setattr("wslgpu_doctor.system.linux.activity.time", clock)
    activity = ActivityMeter(client.pid).read(0.1)
    assert (activity.wait, activity.receiving) == ("network", receiving)


def test_a_thread_that_sleeps_between_two_turns_in_line_for_a_core_is_not_busy(client, monkeypatch):
    def in_line(pid):
        return {number: thread._replace(state="R") for number, thread in _threads(pid).items()}

    monkeypatch.setattr("wslgpu_doctor.system.linux.activity._threads", in_line)
    activity = ActivityMeter(client.pid).read(0.1)
    assert (activity.wait, activity.busy_thread) == ("input", None)


def test_only_libraries_are_left_out_of_the_files_in_use(tmp_path):
    names = ["data.sorted.bin", "train.source", "liba.so", "liba.so.1.2"]
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(open(tmp_path / name, "wb", buffering=0)).write(b"x")
        seen = [name for name in names if str(tmp_path / name) in files_in_use(os.getpid())]
    assert seen == names[:2]
