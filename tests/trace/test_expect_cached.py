"""`trace --expect-cached`."""

import pytest

from support.slow_starts import free_port

OPTION = ["--expect-cached"]
SUM = "import numba, numpy\n@numba.njit({})\ndef total(x): return (x * x).sum() + x.std()\n"
SUM += "for kind in 'fdil': total(numpy.ones(2, kind))"
# It stores a file as the hub's library does: once.
FETCHING = """\
import os, pathlib, huggingface_hub
model = pathlib.Path.home() / ".cache/huggingface/hub/models--a--b"
for name in ("blobs/1f", "refs/main"):
    if name == "refs/main" or not (model / name).exists():
        (model / name).parent.mkdir(parents=True, exist_ok=True); (model / name).write_text("data")
"""


@pytest.mark.slow
def test_a_download_fails_it_and_a_cached_model_does_not(doctor, traced, write):
    write("huggingface_hub/__init__.py", "")
    (first, report), (second, _) = (traced(doctor, "python", write("a.py", FETCHING), options=OPTION) for _ in range(2))
    assert (first.returncode, second.returncode) == (1, 0)
    assert report["headline"].startswith("Not all was cached: it added to Hugging Face's folder of models.")


def test_what_a_server_stores_once_it_is_ready_does_not_count(doctor, traced, write):
    write("huggingface_hub/__init__.py", "")
    script = write("a.py", "import time, huggingface_hub; print('up'); time.sleep(0.5)\n" + FETCHING)
    assert traced(doctor, "python", script, options=[*OPTION, "--ready-on", "up"])[0].returncode == 0


@pytest.mark.slow
def test_a_program_that_fails_or_never_gets_ready_does_not_pass(doctor, traced):
    assert traced(doctor, "sh", "-c", "exit 3", options=OPTION)[0].returncode == 3
    assert traced(doctor, "true", options=[*OPTION, "--ready-port", free_port()])[0].returncode == 1


@pytest.mark.slow
def test_the_drivers_compiling_fails_it_once(gpu_doctor, traced, cublas):
    create = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))"
    runs = [traced(gpu_doctor, "python", "-c", create, cublas, options=OPTION)[0] for _ in range(2)]
    assert [run.returncode for run in runs] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("option", "statuses"), [("cache=True", [1, 0]), ("", [1, 1])])
def test_a_real_compiler_fails_it_until_its_cache_serves(doctor, traced, write, torch_python, option, statuses):
    script = write("a.py", SUM.format(option))
    assert [traced(doctor, torch_python, script, options=OPTION)[0].returncode for _ in range(2)] == statuses
