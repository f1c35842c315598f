"""Traces a real slow start of each kind, against the program's own clock.

PROGRAMS_PYTHON names a Python with their packages. CASES may name some, with commas, and JOBS how many run at once.
The case cudnn.benchmark takes nearly all of the GPU's memory, so a case beside it may run out.
MODEL names a folder with a BERT model, such as sentence-transformers/all-MiniLM-L6-v2, to read through a slow mount.
"""

import math
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.harness import Figure, Unavailable
from support.doctor import REPOSITORY
from support.real_gpu import has_gpu
from support.slow_starts import CASES, model_through, run_traced, slow_mount
from wslgpu_doctor import api

PYTHON = os.environ.get("PROGRAMS_PYTHON", str(REPOSITORY / ".envs/torch/bin/python"))


def figures():
    if not os.path.exists(PYTHON):
        raise Unavailable("needs .envs/torch, which tests/run builds")
    usable = [name for name, case in CASES.items() if not case.gpu or has_gpu()]
    names = [name for name in os.environ.get("CASES", ",".join(usable)).split(",") if name]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", 1))) as pool:
        for found in pool.map(lambda name: list(_measure(name, CASES[name])), names):
            yield from found
    if model := os.environ.get("MODEL"):
        with tempfile.TemporaryDirectory() as folder, slow_mount(PYTHON, model, Path(folder, "mount"), 4e6):
            yield from _measure("slow mount", model_through(Path(folder, "mount")))


def python_for(case):
    """The tests keep JAX in an environment of its own."""
    apart = "import jax" in case.source and "PROGRAMS_PYTHON" not in os.environ
    return str(REPOSITORY / ".envs/jax/bin/python") if apart else PYTHON


def _measure(name, case):
    with tempfile.TemporaryDirectory() as folder:
        outcome = run_traced(case, Path(folder), python_for(case))
        print(f"\n{name}:\n{api.render(api.load_report(Path(folder, 'report.json')))}", file=sys.stderr)
    finding = outcome.findings.get(case.code.split()[0], {})
    wrong = not finding or case.subject not in finding["subject"]
    yield Figure(f"{name}: wrong code or subject ({finding.get('subject')}, {finding.get('recurs')})", wrong, 1, 0, "")
    error = abs(outcome.seconds - outcome.own_seconds)
    yield Figure(f"{name}: error of {outcome.seconds:.1f} s", error, outcome.own_seconds, 0.15, "s", "by its own clock")
    yield Figure(f"{name}: the live line came after", outcome.live_after or math.inf, 5, 1, "s", "allowed")
    rest, whole = outcome.report["breakdown"][-1]["seconds"], outcome.report["program"]["start_seconds"]
    yield Figure(f"{name}: in no named row", rest, whole, 0.1, "s", "for the start")
