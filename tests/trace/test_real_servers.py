"""llama.cpp, Ollama, Gradio and uvicorn, on the CPU."""

import contextlib
import re
import subprocess

import pytest

from support.doctor import REPOSITORY, finding
from support.slow_starts import free_port, slow_mount
from support.waiting import wait_until

SERVERS = REPOSITORY / ".envs/servers"
LLAMA, OLLAMA = SERVERS / "llama/bin/llama-server", SERVERS / "ollama/bin/ollama"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (SERVERS / ".holds").exists(), reason="needs .ci/servers")]


@pytest.fixture
def slow_models(torch_python, tmp_path):
    with slow_mount(torch_python, SERVERS / "models", tmp_path / "mount", 40e6) as mounted:
        if not mounted:
            pytest.skip("needs FUSE")
        yield tmp_path / "mount"


@pytest.mark.parametrize("hint", ["", "--ready-port={}", "--ready-url=http://127.0.0.1:{}/health"])
def test_llama_server_is_ready_when_its_model_is_loaded(doctor, traced, slow_models, hint):
    model, port = slow_models / "blobs" / (SERVERS / "small.gguf").resolve().name, free_port()
    options = ["--until-ready", "--budget", "1", *hint.format(port).split()]
    run, report = traced(doctor, LLAMA, "-m", model, "--port", port, options=options)
    begun, loaded = (
        int(minutes) * 60 + float(seconds)
        for minutes, seconds in re.findall(
            r"(\d+)\.(\d\d\.\d+)\.\d+ I .*: (?:loading model '|model loaded)", run.stderr
        )
    )
    assert (run.returncode, report["application"]) == (1, "llama.cpp")
    assert report["program"]["start_seconds"] >= loaded
    assert finding(report, "weight-loading")["seconds"] == pytest.approx(loaded - begun, rel=0.1)


def test_gradio_and_uvicorn_are_ready_with_no_hint(doctor, traced, write):
    write("api.py", "import fastapi; app = fastapi.FastAPI()")
    write("ui.py", f"import gradio; gradio.Interface(str, 'text', 'text').launch(server_port={free_port()})")
    doctor.environ |= {"GRADIO_ANALYTICS_ENABLED": "False", "PYTHONUNBUFFERED": "1"}
    for command, last_words in (
        (("ui.py",), "Running on local URL"),
        (("-m", "uvicorn", "api:app", "--port", free_port(), "--workers", "2"), "Application startup complete"),
    ):
        run, report = traced(doctor, SERVERS / "gradio/bin/python", *command, options=["--until-ready"])
        assert (run.returncode, report["program"]["ready_by"]) == (0, "port")
        assert last_words in run.stdout + run.stderr


@contextlib.contextmanager
def ollama(doctor, *arguments):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([OLLAMA, *arguments], env=doctor.environment(), **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_client_of_ollama_is_explained_by_its_daemon(doctor, traced, slow_models):
    address = f"127.0.0.1:{free_port()}"
    doctor.environ |= {
        "OLLAMA_MODELS": slow_models,
        "OLLAMA_HOST": address,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
    }
    assert traced(doctor, OLLAMA, "serve", options=["--until-ready"])[1]["program"]["ready_by"] == "port"
    with ollama(doctor, "serve") as daemon:
        wait_until(lambda: doctor("list", command=[OLLAMA]).returncode == 0)
        with ollama(doctor, "run", "small", "Hello") as client:
            screens = []

            def is_explained():
                screens.append(" ".join(doctor("attach", client.pid).stdout.split()))
                return "is reading the model (Ollama's model)" in screens[-1] or client.poll() is not None

            wait_until(is_explained)
    assert f"in its daemon, process {daemon.pid}" in screens[-1]
    assert "OLLAMA_MODELS=~/models/ollama ollama serve" in screens[-1]
