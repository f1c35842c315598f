"""Compiling that follows the first step belongs to the start, and letting a program get that far costs no file."""

import pytest

from wslgpu_doctor.causes.cause import Attribution
from wslgpu_doctor.causes.network_wait import DOWNLOAD
from wslgpu_doctor.causes.xla_compile import XLA_COMPILE
from wslgpu_doctor.trace.later_compiling import Repeat, end_of_start
from wslgpu_doctor.trace.readiness import Ready
from wslgpu_doctor.trace.spans import Span

XLA = Attribution(XLA_COMPILE, "certain", "", "")
GRADIENTS = """\
import os, shutil, subprocess, sys, threading, time
import jax, numpy
{before}
def loss(x):
    for _ in range(12):
        x = jax.numpy.tanh(x @ x)
    return x.sum()
step = jax.jit(jax.grad(loss))
for size in range(2, {last}):
    step(numpy.ones((size, size), "float32")).block_until_ready()
{after}
"""
STEADY = "while True: step(numpy.ones((2, 2), 'float32')); time.sleep(0.01)"


def compiles(*pairs):
    return [Span(start, end, XLA) for start, end in pairs]


@pytest.mark.parametrize(
    ("found", "end"),
    [
        (compiles((2, 10)), 10),
        (compiles((10.2, 12), (14, 15), (15.2, 15.3)), 15.3),
        (compiles((10.2, 12), (17, 30)), 12),
        (compiles((12.8, 13.4)), 10),
        (compiles((10, 10.2)), 10),
        ([Span(10, 30, Attribution(DOWNLOAD, "certain", "", ""))], 10),
    ],
    ids=["none", "several", "after a pause", "among steady steps", "a moment", "a download"],
)
def test_a_start_whose_first_step_is_at_ten_seconds(found, end):
    assert end_of_start(10, found, None, 40, last=False) == Ready(end, "step")


def test_it_is_waited_for_until_it_proves_endless():
    many = compiles(*((second, second + 1) for second in range(700)))
    assert end_of_start(0, many[:70], Repeat("loss", 30, 30), 70, last=False) is None
    assert end_of_start(0, many[:70], Repeat("loss", 69, 69), 70, last=False).still_compiling
    assert end_of_start(0, many, None, 700, last=False).still_compiling
    assert end_of_start(0, compiles((0, 700)), None, 700, last=False) is None


@pytest.mark.slow
@pytest.mark.parametrize(("options", "after"), [([], "time.sleep(6)"), (["--until-ready"], STEADY)])
def test_every_gradient_that_jax_compiles_counts(doctor, traced, write, jax_python, tmp_path, options, after):
    script = write("train.py", GRADIENTS.format(before="", last=26, after=after))
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    run, report = traced(doctor, jax_python, script, options=options, env=cache, timeout=200)
    assert (run.returncode, report["ended"], report["program"]["ended_by_tool"]) == (0, "ready", bool(options))
    assert [note.partition(" in ")[0] for note in report["notes"]] == [
        *["The program was stopped once it was ready, so the rest of it did not run."] * bool(options),
        "After its first step it compiled jit_loss 23 times",
    ]
    later = {(stall["cause"], stall["location"]) for stall in report["stalls"] if stall["stage"] == "before ready"}
    assert "xla-compile" in dict(later)
    assert "train.py:11" not in [location for _, location in later]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "open(path, 'w').write('early')"),
        ("", "numpy.ones(3).tofile(path)"),
        ("", "os.remove(path)"),
        ("", "subprocess.run(['truncate', '-s0', path])"),
        ("", "import scipy.io; scipy.io.mmwrite(path, numpy.ones((2, 2)))"),
        ("import scipy.io", "scipy.io.mmwrite(path, numpy.ones((2, 2)))"),
        ("import atexit; atexit.register(os.remove, path)", "sys.exit()"),
        ("file = open(path, 'r+')", "file.write('early'); file.close()"),
        ("pipe = os.popen(f'read x && rm {path}', 'w')", "print(file=pipe, flush=True)"),
    ],
)
def test_no_save_gets_through_after_the_first_step(doctor, traced, write, jax_python, before, after):
    # Out of the tool's sight, so that only the hook can protect it.
    model = write("elsewhere/model.mtx", "step 500")
    source = GRADIENTS.format(before=f"path = {str(model)!r}\n{before}", last=4, after=f"{after}\n{STEADY}")
    script = write("work/train.py", source)
    run, report = traced(doctor, jax_python, script.name, options=["--until-ready"], cwd=script.parent, timeout=200)
    assert (run.returncode, report["program"]["ended_by_tool"], model.read_text()) == (0, True, "step 500")


@pytest.mark.slow
def test_torch_compile_counts_its_recompiles(doctor, traced, write, torch_python):
    source = """\
import torch
weight = torch.ones(1, requires_grad=True)
@torch.compile(backend="aot_eager", dynamic=False)
def loss(x):
    for _ in range(30):
        x = (x * weight).tanh()
    return x.sum()
for size in range(2, 10):
    loss(torch.ones(size)).backward()
"""
    _, report = traced(doctor, torch_python, write("train.py", source), timeout=200)
    assert report["notes"][0].startswith("After its first step it compiled loss 7 times")
    assert ("torch-compile", "before ready") in [(stall["cause"], stall["stage"]) for stall in report["stalls"]]
