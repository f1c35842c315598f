import contextlib
import gzip
import io
import json
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.caps import capped
from support.doctor import finding, problems
from support.logs import analyzed, epochs, opened, stalled_twice, start, verdict, written
from wslgpu_doctor.logs.notebook import LARGEST_NOTEBOOK_BYTES
from wslgpu_doctor.logs.source import LONGEST_LINE
from wslgpu_doctor.logs.whole_log import read_log
from wslgpu_doctor.plumbing.errors import DoctorError


@pytest.fixture
def log(tmp_path):
    return tmp_path / "train.log"


def notebook(*outputs):
    cells = [
        {"cell_type": "code", "execution_count": count, "source": ["# CUDA out of memory"], "outputs": [output]}
        for count, output in enumerate(outputs, 1)
    ]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": []}, *cells], "nbformat": 4}, indent=1)


def stream(lines):
    return {"output_type": "stream", "name": "stderr", "text": lines}


def test_the_verdict_fits_one_screen(doctor):
    run = doctor("analyze", "-", "--check", input=written(stalled_twice()))
    lines = run.stdout.splitlines()
    assert (run.returncode, run.stderr) == (1, "")
    assert lines[0] == "Start-up lost 230 s: the driver had to compile GPU code."
    assert "    line 8: Adding visible gpu devices: 0" in lines
    assert len(lines) <= 24


def test_this_machine_plays_no_part(gpu_doctor, log):
    log.write_text("Dear diary,\n")
    report = gpu_doctor.report("analyze", log, env={"CUDA_CACHE_DISABLE": "1"})
    assert [each["code"] for each in report["findings"]] == ["no-evidence"]
    assert (report["gpus"], report["host"], report["variables"]) == ([], None, {})


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (gzip.compress(random.Random(1).randbytes(5000)), "binary"),
        (gzip.compress(b"a short log\n", mtime=0), "binary"),
        (bytes(9000), "binary"),
        (b"fine\n" + b"x" * (LONGEST_LINE + 1), "line 2 of"),
        (b'{"cells": [{"outputs": [', "not a whole notebook"),
        (b'{"cells": []}', "no saved outputs"),
        (b'{"cells": [{"outputs": [{"data": {"image/png": "AA"}}]}]}', "no saved outputs in text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(doctor, log, content, cause):
    log.write_bytes(content)
    assert cause in doctor.refusal("analyze", log)


def test_a_gzip_file_is_read_like_the_log_in_it(doctor, tmp_path):
    packed = tmp_path / "train.log.gz"
    packed.write_bytes(gzip.compress(written(stalled_twice()).encode("utf-16")))
    assert finding(doctor.report("analyze", packed), "ptx-jit")["seconds"] == pytest.approx(230)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"plain text\n", "cannot unpack"),
        (lambda: gzip.compress(written(stalled_twice()).encode())[:-30], "cannot unpack"),
        (lambda: gzip.compress(b"step\n" * 2_000_000) * 1000, "250 times its size"),
        (lambda: gzip.compress(b""), "is empty"),
    ],
)
def test_refusals_of_gzip_files(doctor, tmp_path, content, cause):
    packed = tmp_path / "train.log.gz"
    packed.write_bytes(content())
    assert cause in doctor.refusal("analyze", packed)


@given(st.data())
@capped()
def test_a_damaged_gzip_file_is_refused_or_read_whole(data):
    packed = bytearray(gzip.compress(written(stalled_twice()).encode(), mtime=0))
    place = data.draw(st.integers(0, len(packed) - 1))
    packed[place : place + data.draw(st.sampled_from([0, 1, 8, len(packed)]))] = data.draw(st.binary(max_size=8))
    with contextlib.suppress(DoctorError):
        evidence = read_log(io.BytesIO(packed), "train.log.gz")
        assert sum(stall.seconds for stall in evidence.stalls_of("ptx-jit")) == pytest.approx(230)


def test_a_missing_file_and_a_folder(doctor, log):
    assert "No such file" in doctor.refusal("analyze", log)
    assert "directory" in doctor.refusal("analyze", log.parent)


def test_the_log_is_never_overwritten(doctor, log):
    log.write_text("text\n")
    assert "overwrite" in doctor.refusal("analyze", log, "-o", log)
    with log.open() as file:
        assert "overwrite" in doctor.refusal("analyze", "-", "-o", log, stdin=file)


def test_a_notebook_past_the_limit(doctor, log):
    log.write_bytes(b'{"cells": [' + b" " * LARGEST_NOTEBOOK_BYTES)
    assert "64 MiB" in doctor.refusal("analyze", log)


def test_a_notebooks_outputs_are_read_and_its_code_is_not():
    report = analyzed(notebook(stream(written(stalled_twice()).splitlines(keepends=True))))
    assert problems(report) == ["ptx-jit"]
    assert finding(report, "ptx-jit")["quotes"][0] == {"line": 8, "text": "(cell 2) Adding visible gpu devices: 0"}


def test_time_between_cells_is_no_part_of_the_start():
    lines = written([*start(), *epochs(2, (900, opened("libcublas.so.10")))]).splitlines(keepends=True)
    report = analyzed(notebook(stream(lines[:10]), stream("".join(lines[10:]))))
    assert (report["stalls"], round(report["log_seconds"])) == ((), 3)


def test_a_notebooks_exception():
    error = {"output_type": "error", "ename": "RuntimeError", "evalue": "No CUDA GPUs are available", "traceback": []}
    assert verdict(notebook(error)) == [("no-device", None)]


def test_a_long_file_reports_progress(log):
    log.write_text("step 1 loss 0.5\n" * 50_000)
    fractions = []
    with log.open("rb") as file:
        read_log(file, log.name, lambda _, fraction=None: fractions.append(fraction))
    assert len(fractions) > 3
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_log_text_stays_text(doctor, format):
    line = "CUDA out of memory [/bold] \x1b]0;title\x07\x1b[2J\x1bc ``` <script>alert(1)</script>"
    shown = doctor("analyze", "-", "-v", "--format", format, input=line).stdout
    assert "\x1b" not in shown
    assert "[/bold]" in shown
    assert format != "html" or "<script>alert" not in shown
    assert format != "markdown" or "````" in shown


def test_a_short_log_loads_nothing_heavy(doctor, log):
    log.write_text(written(stalled_twice()))
    command = [sys.executable, "-X", "importtime", "-m", "wslgpu_doctor", "analyze", log]
    imports = subprocess.run(command, env=doctor.environment(), capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition(" ")[2] for line in imports.splitlines()} & {"psutil", "elftools", "jinja2", "rich"}
