"""A real training run keeps its files and its results under the tool, and no report holds its token."""

import os
import subprocess
from pathlib import Path

import pytest

from support.doctor import REPOSITORY, finding
from support.environments import write
from support.fixing import snapshot

TOKEN = "kq7Vz2mXw9Rt4LbN8sYd"
ROWS = "".join(f"{row % 7} {row % 5} {row % 3}\n" for row in range(64))
TRAINING = """\
import argparse, os, signal, sys, torch
parser = argparse.ArgumentParser()
parser.add_argument("--hub-login")
print(parser.parse_args(), flush=True)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
torch.manual_seed(0)
rows = torch.tensor([list(map(float, line.split())) for line in sys.stdin], device="cuda")
model = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
os.makedirs("out", exist_ok=True)
try:
    for step in range(500):
        optimizer.zero_grad()
        loss = (model(rows) - rows.sum(1, keepdim=True)).square().mean()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            torch.save(model.state_dict(), "out/model.pt")
finally:
    torch.save(model.state_dict(), "out/model.pt")
open("out/predictions.txt", "w").write(str(model(rows).tolist()))
print(loss.item())
"""
CONVOLUTION = "import tensorflow as tf\ntf.nn.conv2d(tf.ones([8, 28, 28, 3]), tf.ones([3, 3, 3, 8]), 1, 'VALID')"


def processes_on_the_gpu():
    return subprocess.check_output(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]).split()


@pytest.mark.parametrize("tool", [("trace",), ("trace", "--until-ready"), ("speedup", "--yes")], ids=" ".join)
def test_files_and_results_are_those_of_a_plain_run(real_doctor, tmp_path, tool):
    command = ["python", write(tmp_path / "train.py", TRAINING).name, "--hub-login", TOKEN]
    environ = real_doctor.environment({"SHELL": "/bin/bash"})
    plain = subprocess.run(command, env=environ, cwd=tmp_path, input=ROWS, capture_output=True, text=True, check=True)
    files = snapshot(tmp_path / "out")
    for file in () if "--until-ready" in tool else (tmp_path / "out").iterdir():
        file.unlink()
    run = real_doctor(*tool, "-o", "report.json", "--", *command, input=ROWS, env=environ)
    expected = plain.stdout.splitlines(True)[: 1 if "--until-ready" in tool else None]
    assert (run.returncode, run.stdout, snapshot(tmp_path / "out")) == (0, "".join(expected), files), run.stderr
    shown = [real_doctor("show", "report.json", "-v", "--format", each).stdout for each in ("text", "markdown", "html")]
    assert [TOKEN in text for text in (run.stderr, (tmp_path / "report.json").read_text(), *shown)] == [False] * 5


def test_a_server_that_is_stopped_leaves_no_gpu_memory(real_doctor, tmp_path):
    engine = (
        "import os, time, torch; held = torch.ones(2**30, device='cuda'); print(os.getpid(), 'up'); time.sleep(600)"
    )
    server = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {engine!r}], start_new_session=True)"
    run = real_doctor("trace", "--until-ready", "--ready-on", "up", "--", "python", "-c", server)
    assert (run.returncode, run.stdout.split()[0].encode() in processes_on_the_gpu()) == (0, False)
    assert not Path(f"/proc/{run.stdout.split()[0]}/fd/0").exists()


@pytest.mark.slow
def test_tensorflow_2_2_with_cudnn_7_is_found_to_compute_wrongly(real_doctor, tmp_path):
    python = Path(os.environ.get("LEGACY_ENV", REPOSITORY / ".envs/legacy")) / "bin/python"
    if not python.exists():
        pytest.skip("needs TensorFlow 2.2.3 with cuDNN 7.6: set LEGACY_ENV")
    real_doctor.environ |= {"SHELL": "/bin/bash", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    cold = real_doctor("diagnose", "--python", python).stdout
    assert ("wrong-result" in cold, "wslgpu-doctor warm" in cold) == (True, False)

    real_doctor.environ["CUDA_CACHE_MAXSIZE"] = str(4 << 30)
    warmed = real_doctor("warm", "--python", python, timeout=900)
    cured = real_doctor("speedup", "--yes", "-o", "-", "--", python, write(tmp_path / "train.py", CONVOLUTION))
    print(cold, cured.stdout, warmed.stdout, sep="\n")
    for run in (cured, warmed):
        assert (run.returncode, run.stdout.startswith("This build computes wrong results")) == (2, True)
        assert "pip install" in run.stdout and "It saves" not in run.stdout
    assert finding(real_doctor.report("diagnose", "--python", python), "wrong-result")["confidence"] == "certain"
