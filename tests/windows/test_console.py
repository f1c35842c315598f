"""What is printed on Windows Python under Wine: in a console, through a pipe, and for cmd to run."""

import contextlib
import json
import os
import subprocess

import pytest

from support.documents import full_report
from support.wine import TOOL, windows_path
from wslgpu_doctor.plumbing.shell_syntax import assignment, command_line

pytestmark = pytest.mark.slow


def in_console(windows, *arguments):
    """Wine draws its console, an old one that knows no escapes, on a terminal."""
    ours, theirs = os.openpty()
    command = ["wine", TOOL, "-m", "wslgpu_doctor", *arguments]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    drawn = b""
    with subprocess.Popen(["timeout", "120", "setsid", "-wc", *command], env=windows.environment(), **streams):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(4096):
                drawn += data
    return drawn.decode()


def test_colour_bars_and_japanese_in_a_console_and_through_a_pipe(windows, tmp_path):
    saved = tmp_path / "report.json"
    saved.write_text(json.dumps(full_report() | {"headline": "環境"}))
    drawn = in_console(windows, "show", windows_path(saved))
    # Wine ends a colour with ESC[m, so ESC[0m would be the tool's own, shown as text.
    assert "\x1b[36m" in drawn and "[0m" not in drawn
    assert "環境" in drawn and "###" in drawn

    japanese = {"env": {"PYTHONIOENCODING": "cp932"}}
    piped = windows("show", saved, encoding="cp932", **japanese).stdout
    assert piped.startswith("環境") and "###" in piped and "\x1b" not in piped
    assert windows.report("show", saved, **japanese)["headline"] == "環境"


def test_commands_keep_any_text_in_cmd(windows):
    texts = ['100% "sure"', "a & b | c > d ^ (e)", "C:\\my 環境\\", "numpy<2"]
    show = "import json, os, sys; print(json.dumps([os.getenv('A'), os.getenv('B'), *sys.argv[1:]]))"
    lines = [assignment("A", '1% & "x', "cmd"), assignment("B", texts[1], "cmd")]
    lines.append(command_line([windows_path(TOOL), "-c", show, *texts], "cmd"))
    assert json.loads(windows.in_cmd("&".join(lines)).stdout) == ['1% & "x', texts[1], *texts]
