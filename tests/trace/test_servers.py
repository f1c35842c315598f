"""When a server's start ends. The servers here are made for each case; test_real_servers.py has the real ones."""

import json
import os
import signal
import socket

import pytest

from support.doctor import finding
from support.slow_starts import free_port, silent_port

# It listens at once, and answers 503 until `load` has run.
EARLY = """\
import http.server, sys, threading, time
began, status = time.monotonic(), 503
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(status if self.path == "/health?full=1" else 404); self.end_headers()
def load():
    global status
    {load}
    status = 200
    print("loaded", time.monotonic() - began, flush=True)
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
{then}
"""
SLEEPING, COMPUTING = "time.sleep(3)", "while time.monotonic() < began + 3: pass"
IN_A_THREAD = "threading.Thread(target=load).start(); server.serve_forever()"
IN_MAIN = "thread = threading.Thread(target=server.serve_forever); thread.start(); load(); thread.join()"
BEFORE_ACCEPTING = "load(); server.serve_forever()"


def assert_ready_when_loaded(run, report, by):
    """Only the order is judged: it has loaded, and the wait for it to rest is no part of the start."""
    program, loaded = report["program"], float(run.stdout.split()[1])
    assert (run.returncode, program["ready_by"]) == (0, by)
    assert loaded * 0.6 < program["start_seconds"] < program["seconds"] - (by == "port")


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True], ids=["no hint", "--ready-port"])
@pytest.mark.parametrize("then", [IN_A_THREAD, IN_MAIN, BEFORE_ACCEPTING], ids=["thread", "main", "before"])
@pytest.mark.parametrize("load", [SLEEPING, COMPUTING], ids=["sleeping", "computing"])
def test_a_port_that_opens_early_is_not_the_end(doctor, traced, write, load, then, named):
    script, port = write("serve.py", EARLY.format(load=load, then=then)), free_port()
    run, report = traced(doctor, "python", script, port, options=["--until-ready", *["--ready-port", port] * named])
    assert_ready_when_loaded(run, report, "port")
    assert "GET" not in run.stderr


def test_an_address_ends_the_start_when_it_answers_with_success(doctor, traced, write):
    script, port = write("serve.py", EARLY.format(load="time.sleep(1)", then=IN_A_THREAD)), free_port()
    options = ["--until-ready", "--ready-url", f"localhost:{port}/health?full=1"]
    assert_ready_when_loaded(*traced(doctor, "python", script, port, options=options), "url")


def test_a_server_that_was_there_before_is_never_asked(doctor, traced):
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"http://127.0.0.1:{other.getsockname()[1]}/"
        _, report = traced(doctor, "sleep", "1", options=["--ready-url", url])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert "had not become ready" in finding(report, "program-failed")["title"]


@pytest.mark.sampled
@pytest.mark.parametrize(
    "url",
    [
        "",
        "http://host.invalid/",
        "ftp://localhost",
        "http://localhost:99999",
        "http://me:pw@localhost",
        "localhost/a b",
    ],
)
def test_only_a_plain_address_on_this_machine_is_taken(doctor, tmp_path, url):
    assert "--ready-url" in doctor.refusal("trace", "--ready-url", url, "--", "touch", "started")
    assert not (tmp_path / "started").exists()


@pytest.mark.slow
def test_idle_serving_is_no_part_of_the_start(doctor, tmp_path):
    command = ("timeout", "--foreground", "60", "python", "-m", "http.server", "-b", "127.0.0.1", free_port())
    with doctor.start("trace", "-o", "r.json", "--", *command, text=True, start_new_session=True) as tool:
        try:
            assert any("ready after" in line for line in iter(tool.stderr.readline, ""))
        finally:
            os.killpg(tool.pid, signal.SIGINT)
            tool.communicate()
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["ended"], report["fine"]) == ("ready", True)
    assert not [stall for stall in report["stalls"] if stall["cause"] == "idle"]


@pytest.mark.slow
def test_the_port_of_a_training_job_is_no_server(doctor, traced, torch_python):
    program = f"""\
import threading, torch.distributed
store = torch.distributed.TCPStore("127.0.0.1", {free_port()}, 1, True)
threading.Event().wait(4); print("done")"""
    run, report = traced(doctor, torch_python, "-c", program, options=["--until-ready"])
    assert (run.stdout, report["ended"]) == ("done\n", "exited")


def test_a_script_that_waits_for_another_server_is_none(doctor, traced):
    program = f"import socket, threading; s = socket.create_connection(('127.0.0.1', {silent_port()}))\n"
    program += "threading.Event().wait(2.5)"
    assert traced(doctor, "python", "-c", program, options=["--until-ready"])[1]["ended"] == "exited"


KNOWN = """\
import time
print("INFO [core.py:114] Initializing a V1 LLM engine (v{version}) with config", flush=True)
began = time.monotonic()
while time.monotonic() < began + 2.5: pass
print("INFO [model_runner.py:726] Graph capturing finished in 2 secs, took 1.50 GiB", flush=True)
print("INFO:     Application startup complete.", flush=True)
time.sleep(600)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "option"), [("0.24.0", "--max-cudagraph-capture-size"), ("0.10.1", "--cuda-graph-sizes")]
)
def test_a_known_server_is_timed_and_advised_by_its_own_words(doctor, traced, write, version, option):
    run, report = traced(doctor, "python", write("serve.py", KNOWN.format(version=version)), options=["--until-ready"])
    capture = finding(report, "graph-capture")
    assert (run.returncode, report["application"], report["program"]["ready_by"]) == (0, "vLLM", "server")
    assert capture["seconds"] == pytest.approx(2, abs=0.2)
    assert option in capture["remedies"][0]["text"]
