"""Waits are named as on Linux, through a venv's launcher."""

import json
import os
import socket

import psutil
import pytest

from support.waiting import wait_until

WAIT = "while not os.path.exists('seen'): time.sleep(2)"
SERVING = """\
import http.server, os, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
        while not os.path.exists("seen"): self.wfile.write(b"x"); time.sleep(1)
time.sleep(float(sys.argv[2]))
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print(flush=True); server.serve_forever()
"""
# With the names that the real one has.
LOCKING = f"import os, time\ndef acquire(lock_filename):\n    {WAIT}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def longest(report):
    seconds = {}
    for stall in report["stalls"]:
        key = stall["cause"], stall["subject"], stall["location"]
        seconds[key] = seconds.get(key, 0) + stall["seconds"]
    return max(seconds, key=seconds.get)


def test_an_import(project):
    project.write({"site/heavy/__init__.py": f"import os, time\n{WAIT}", "main.py": "\nimport heavy"})
    report = project.traced_wait()
    assert (longest(report), report["stages"][0]["name"]) == (("import", "heavy", "main.py:2"), "start Python")
    assert report["host"]["platform"] == "windows"


def test_a_download(project):
    port = free_port()
    project.write(
        {"serve.py": SERVING, "main.py": f"import urllib.request as r\nr.urlretrieve('http://127.0.0.1:{port}/a')"}
    )
    with project.start([project.python, "serve.py", port, "0"]) as server:
        server.stdout.readline()
        report = project.traced_wait()
        server.kill()
    assert longest(report) == ("download", f"127.0.0.1:{port}", "main.py:2")


def test_a_lock(project):
    main = "import os, filelock.api\nfilelock.api.acquire(os.path.abspath('a.lock'))"
    project.write({"site/filelock/api.py": LOCKING, "a.lock": "", "main.py": main})
    with (project.folder / "a.lock").open():
        report = project.traced_wait()
    cause, path, line = longest(report)
    assert (cause, path[-7:], line) == ("lock-wait", "\\a.lock", "main.py:2")
    assert "holder cannot be seen" in report["findings"][0]["title"]


def test_reading_a_model(project):
    loading = f"import os, time\ndef load(path):\n    with open(path):\n        {WAIT}"
    main = "import torch.serialization\ntorch.serialization.load('model.pt')"
    project.write({"site/torch/serialization.py": loading, "model.pt": "0" * (2 << 20), "main.py": main})
    stalls = project.traced_wait()["stalls"]
    found = [(each["cause"], each["subject"][-9:], each["location"]) for each in stalls]
    assert ("weight-loading", "\\model.pt", "main.py:2") in found


@pytest.mark.parametrize(
    ("code", "cause", "words"),
    [
        (WAIT, "blocked", "sleeping"),
        ("subprocess.run([sys.executable, 'child.py'])", "blocked", "sleeping"),
        (
            "each = threading.Thread(target=child.wait); each.start(); each.join()",
            "blocked",
            "another thread",
        ),
        ("while not os.path.exists('seen'): sum(range(9_000_000))", "user-code", "computing"),
    ],
    ids=["sleep", "child", "thread", "computing"],
)
def test_the_programs_own_waits(project, code, cause, words):
    child = f"def wait():\n    {WAIT}\nimport os, time\nif __name__ == '__main__': wait()"
    project.write({"child.py": child, "main.py": f"import child, os, subprocess, sys, threading, time\n{code}"})
    stall = max(project.traced_wait()["stalls"], key=lambda stall: stall["seconds"])
    assert (stall["cause"], words in stall["reason"]) == (cause, True), stall


def test_a_server_is_ready_when_it_listens(project):
    project.write({"serve.py": SERVING})
    port = free_port()
    status, report = project.traced("python", "serve.py", port, "3", options=["--until-ready", "--ready-port", port])
    assert (status, report["program"]["ready_by"], report["program"]["start_seconds"] > 3) == (0, "port", True)


def test_attach_follows_the_launcher_and_leaves_it_running(project):
    project.write({"site/heavy/__init__.py": "print(flush=True)\ninput()", "main.py": "import heavy; print('done')"})
    with project.start([project.python, project.folder / "main.py"]) as launcher:
        launcher.stdout.readline()
        [real] = psutil.Process(launcher.pid).children()
        listed = [
            line.split()[0] for line in project.doctor("attach")[1].splitlines() if b" python.exe main.py" in line
        ]
        report = json.loads(project.doctor("attach", str(launcher.pid), "--format", "json")[1])
        assert launcher.communicate(b"\n")[0] == b"done\r\n"
    assert (listed, report["program"]["attached_pid"]) == ([b"%d" % real.pid], real.pid)
    assert report["stalls"][0]["cause"] in ("import", "waiting-for-input")


def test_run_notes_the_model_and_gives_a_cure(project):
    (project.folder / "model.gguf").write_bytes(bytes(2 << 20))
    code = "import os; file = open('model.gguf'); print(os.getenv('TORCHINDUCTOR_CACHE_DIR'), flush=True); input()"
    project.write({"site/torch/__init__.py": "", "site/torch/version.py": "__version__ = '2.9.0'", "main.py": code})
    project.environ |= dict.fromkeys(("TEMP", "TMP"), str(project.folder.parents[1]))
    os.utime(project.folder / "model.gguf", (1e9, 1e9))
    with project.start([*project.tool, "run", "--", "python", "main.py"]) as tool:
        assert tool.stdout.readline().strip().endswith(rb".cache\torchinductor")
        wait_until(lambda: b"2 MiB in 1 file" in project.doctor("run", "--list")[1], 60)
        assert tool.communicate(b"\n") == (b"", b"")


def test_speedup_starts_it_again_with_the_same_input(project):
    project.write({"main.py": "import sys; print(sys.stdin.readline().strip(), 'ready')"})
    options = ["--repeatable", "--yes", "--scope", "env", "--ready-on", "ready", "-o", "report.json"]
    status, output, errors = project.doctor("speedup", *options, "--", "python", "main.py", input=b"given\n")
    assert (status, set(output.splitlines())) == (0, {b"given ready"}), errors
