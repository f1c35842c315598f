"""Real packages that start slowly. How close the seconds come is measured in tests/bench/causes.py."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.doctor import finding, problems
from support.slow_starts import CASES, Case, free_port, model_through, run_traced, silent_port, slow_mount
from wslgpu_doctor import api

pytestmark = pytest.mark.slow
# Each is far over its threshold: on a busy machine, where one idle wait ends and the next begins is known only roughly.
THREE_CAUSES = """\
import fcntl, numba, numpy, socket, subprocess
holder = "import fcntl, time; fcntl.flock(f := open('a.lock', 'w'), fcntl.LOCK_EX); print(flush=True); time.sleep(12)"
subprocess.Popen([sys.executable, "-c", holder], stdout=subprocess.PIPE).stdout.readline()
begin()
fcntl.flock(open("a.lock", "w"), fcntl.LOCK_EX)
try: socket.create_connection(("127.0.0.1", int(os.environ["PORT"])), timeout=12).recv(1)
except TimeoutError: pass
import torch
while time.monotonic() < began + 12 + 12 + 20: model = torch.nn.Embedding(30_000, 1024)
model.load_state_dict({}, strict=False)
"""


def check(case, folder, python):
    outcome = run_traced(case, folder, python)
    found = outcome.findings[case.code.split()[0]]
    assert case.subject in found["subject"]
    assert case.recurs in (None, found["recurs"])
    assert outcome.seconds > outcome.own_seconds / 2
    return found


# The extension takes a minute to build, so only the benchmark waits for it.
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, case in CASES.items()
        if not case.gpu and name not in ("extension", "small jitted functions", "no bytecode", "silent hub")
    ],
)
def test_the_cause_and_its_subject_are_named(name, tmp_path, torch_python):
    check(CASES[name], tmp_path, torch_python)


def test_all_of_a_silent_hubs_wait_is_ended_by_going_offline(tmp_path, torch_python):
    found = check(CASES["silent hub"], tmp_path, torch_python)
    cure = found["remedies"][0]
    assert cure["commands"] == ["HF_HUB_OFFLINE=1 COMMAND"]
    assert cure["action"]["seconds"] == pytest.approx(found["seconds"])


def test_a_model_that_is_mapped_from_a_slow_mount(tmp_path, torch_python):
    saving = "from transformers import BertModel as M, BertConfig as C; M(C(hidden_size=96)).save_pretrained('model')"
    subprocess.run([torch_python, "-c", saving], cwd=tmp_path, check=True, capture_output=True)
    with slow_mount(torch_python, tmp_path / "model", tmp_path / "mount", 3e6) as mounted:
        if not mounted:
            pytest.skip("needs FUSE")
        found = check(model_through(tmp_path / "mount"), tmp_path, torch_python)
    assert re.search(r"\(fuse\), and was read at \d+ MB/s", found["title"])
    assert "cp " in found["remedies"][0]["commands"][0]


def test_three_causes_fit_one_screen_with_the_longest_first(torch_python):
    case = Case("lock-wait", "", THREE_CAUSES, prepare=lambda _: {"PORT": silent_port()})
    # A path is never broken, and pytest's own folders are wider than a screen.
    with tempfile.TemporaryDirectory() as folder:
        report = run_traced(case, Path(folder), torch_python).report
        screen = api.render(api.load_report(Path(folder, "report.json"))).splitlines()
    # On a busy machine, importing PyTorch is a fourth.
    assert sorted(set(problems(report)) - {"slow-import"}) == ["lock-wait", "network-wait", "weight-init"]
    seconds = [finding(report, code)["seconds"] for code in problems(report)]
    assert seconds == sorted(seconds, reverse=True)
    assert (len(screen) <= 10 * len(seconds), max(map(len, screen)) <= 80) == (True, True), "\n".join(screen)


def test_a_shuffle_buffer_is_the_input_pipeline(tmp_path, tensorflow_python):
    source = """\
import tensorflow as tf
def slowly(number): return tf.numpy_function(lambda value: time.sleep(0.1) or value, [number], tf.int64)
data = tf.data.Dataset.range(125).map(slowly).shuffle(200).map(lambda n: ([[1.0]], [[1.0]])).take(1)
model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
begin()
model.fit(data, verbose=0)
end()
"""
    check(Case("input-pipeline", "", source), tmp_path, tensorflow_python)


def test_a_healthy_model_server_gets_no_warning(doctor, tmp_path, torch_python):
    server = """\
import sys, transformers, uvicorn
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=64, n_head=2))
async def app(scope, receive, send): pass
uvicorn.run(app, port=int(sys.argv[1]), lifespan="off")
"""
    port = free_port()
    run = doctor("trace", "--ready-port", port, "--until-ready", "-o", "r.json", "--", torch_python, "-c", server, port)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (run.returncode, report["program"]["ready_by"]) == (0, "port")
    # On a crowded machine the import alone can pass its threshold.
    assert set(problems(report)) <= {"slow-import"}
