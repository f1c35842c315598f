"""No command passes a credential on, in any format."""

import io
import json
import os
import shlex
import stat
import subprocess
import sys
from typing import get_args

import pytest

from support.documents import report, saved
from support.secret_forms import ARGUMENTS, LINES, RANDOM, WORD
from wslgpu_doctor import api
from wslgpu_doctor.causes.cause import Attribution
from wslgpu_doctor.causes.elsewhere import USER_CODE
from wslgpu_doctor.causes.network_wait import DOWNLOAD
from wslgpu_doctor.model import Activity, Evidence, FileFacts, Frame, Local, ProcessSnapshot, Signal, Stall, ThreadStack
from wslgpu_doctor.render import Format
from wslgpu_doctor.trace.live_status import status_line
from wslgpu_doctor.verdict import judge

FAULT = "CUDA error: no kernel image is available for execution on the device"
WORDS = shlex.split(" ".join(ARGUMENTS).replace("{}", WORD))
TELLTALE = f"""\
import os, sys
print({FAULT!r}, sys.argv[sys.argv.index("--key") + 1], "and", os.environ["DB_PASS"], flush=True)
raise RuntimeError({FAULT!r}, sys.argv)
"""


def assert_private(text):
    assert [secret for secret in (WORD, RANDOM, "tulip") if secret in text] == []


@pytest.mark.sampled
@pytest.mark.parametrize("format", get_args(Format))
def test_a_traced_programs_secrets_are_in_no_format(doctor, tmp_path, format):
    (tmp_path / "train.py").write_text(TELLTALE)
    options = ("-v", "--format", format, "-o", "saved")
    run = doctor("trace", *options, "--", "python", "train.py", *WORDS, env={"DB_PASS": "tulip"})
    assert run.stdout == f"{FAULT} {WORD} and tulip\n"
    text = (tmp_path / "saved").read_text()
    assert "python train.py --key" in " ".join(text.split()) and "no-kernel-image" in text
    assert_private(text)


def test_a_report_of_the_api_holds_none_and_opens_again_with_its_paths(doctor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(TELLTALE)
    environ = doctor.environment({"DB_PASS": "tulip", "JAX_COMPILATION_CACHE_DIR": f"s3://bob:{WORD}@bucket/jax"})
    traced = api.trace(["python", "train.py", "home", *WORDS], environ=environ)
    assert_private(repr(traced))
    assert traced.findings[0].quotes[0].text.startswith(FAULT)
    (tmp_path / "r.json").write_text(api.render(traced, "json"))
    assert api.load_report("r.json").program.command[:5] == ("python", "train.py", "home", "--key", "<hidden>")


def test_attach_keeps_the_paths_of_that_process_and_hides_the_rest(doctor, tmp_path):
    (tmp_path / "theirs/corpus").mkdir(parents=True)
    command = [sys.executable, "-c", "input()", "corpus", "home", WORD]
    with subprocess.Popen(command, cwd=tmp_path / "theirs", stdin=subprocess.PIPE) as process:
        listed = doctor("attach", env={"COLUMNS": 200}).stdout
        attached = doctor.report("attach", process.pid, "--seconds", 0.3)
        process.kill()
    assert attached["program"]["command"][3:] == ["corpus", "<hidden>", "<hidden>"]
    assert "corpus '<hidden>' '<hidden>'" in listed
    assert_private(listed + json.dumps(attached))


@pytest.mark.parametrize("form", LINES)
def test_a_logs_secrets_are_in_no_quote_or_title(form):
    line = form.replace("{}", WORD)
    log = f"2025-01-01 10:00:00 INFO {line}\n2025-01-01 10:05:00 INFO done\nTraceback (most recent call last):\n"
    analyzed = api.analyze(io.BytesIO(f'{log}  File "a.py", line 1, in <module>\nValueError: {line}\n'.encode()))
    assert "<hidden>" in analyzed.signals_of("fatal-error")[0].subject
    assert_private(repr(analyzed))


def test_a_fatal_line_that_begins_with_a_path_is_no_path():
    fatal = Signal(kind="fatal-error", subject=f"/usr/bin/mysql -p {WORD} aborted")
    assert judge(Evidence(source="trace", signals=(fatal,))).signals[0].subject == "/usr/bin/mysql -p <hidden> aborted"


def test_shortening_a_quote_does_not_part_a_secret_from_its_name():
    line = f"the worker was started with its usual settings and the password: {WORD} {FAULT}"
    analyzed = api.analyze(io.BytesIO(line.encode()))
    assert "no kernel image" in analyzed.findings[0].quotes[0].text
    assert_private(repr(analyzed))


def test_an_earlier_releases_report_passes_none_on(doctor, tmp_path):
    def old(name, *words):
        command = ["python", "train.py", "/data/corpus", *words]
        quotes = [{"line": None, "text": f"cannot use {WORD}"}]
        findings = [{"code": "program-failed", "severity": "error", "title": f"token={WORD}", "quotes": quotes}]
        program = {"command": command, "exit_status": 1, "seconds": 1}
        fields = report([("import", 1)], "trace", subject=shlex.join(command), program=program, findings=findings)
        return saved(tmp_path / name, fields)

    a, b = old("a.json", *WORDS), old("b.json", WORD)
    assert_private(repr(api.load_report(a)) + repr(api.compare(a, b)))
    assert "The commands' hidden values could not be compared." in api.compare(a, a).notes
    comparison = doctor.report("compare", a, b)
    comparison["differences"][0]["b"] = f"python train.py /data/corpus {WORD}"
    shown = doctor.report("show", saved(tmp_path / "c.json", comparison))
    assert shown["differences"][0]["b"] == "python train.py /data/corpus <hidden>"


def test_a_cure_is_not_offered_with_a_mask_in_it():
    def cures(flags):
        stalls = (Stall(cause="autotune", subject="XLA", seconds=60),)
        finding = judge(Evidence(source="trace", stalls=stalls, variables={"XLA_FLAGS": flags})).findings[0]
        return [each for each in finding.remedies if "XLA_FLAGS" in repr(each)]

    assert cures("--xla_dump_to=gs://bucket/dump")
    assert not cures(f"--xla_dump_to=gs://bucket/dump?sig={WORD}")


def test_a_path_that_a_cure_needs_stays_whole():
    path = f"/mnt/c/My Files/{RANDOM}/lock"
    stall, lock = Stall(cause="lock-wait", subject=path, seconds=60), FileFacts(path=path, holder="")
    cure = judge(Evidence(source="trace", stalls=(stall,), files=(lock,))).findings[0].remedies[0]
    assert cure.action.stale_lock == path and path in cure.commands[0]


def test_a_live_line_holds_none():
    cell = Attribution(USER_CODE, "certain", "computing", "", location=f'cell [1], line 1: f(token="{WORD}")')
    assert status_line(cell, None).endswith('line 1: f(token="<hidden>")')


def test_a_url_that_was_cut_in_its_user_part_is_not_taken_for_a_host():
    def host(url):
        frame = Frame("urlopen", "request.py", locals=(Local("url", f'"{url}"'),))
        return DOWNLOAD.subject(ProcessSnapshot(pid=1, activity=Activity(), stacks=(ThreadStack(frames=(frame,)),)))

    assert host(f"https://bob:{WORD}@example.org/a...") == "example.org"
    assert not host(f"https://bob:{WORD}...")


@pytest.mark.parametrize("word", [f"STORE={WORD}", f"python train.py --key {WORD}"])
def test_a_refusal_does_not_echo_one(doctor, word):
    assert "<hidden>: there is no such command" in doctor.refusal("trace", "--", word)


@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o666, 0o600), (0o200, 0o200)])
def test_a_saved_report_is_private(doctor, tmp_path, before, after):
    file = tmp_path / "saved.json"
    if before:
        file.touch()
        file.chmod(before)
    assert doctor("show", saved(tmp_path / "a.json", report()), "-o", file, umask=0).returncode == 0
    assert stat.S_IMODE(file.stat().st_mode) == after and file.stat().st_size


def test_a_pipe_gets_the_report_and_keeps_its_mode(doctor, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    pipe.chmod(0o666)
    with doctor.start("show", saved(tmp_path / "a.json", report()), "-o", pipe):
        assert "Start-up is fine." in pipe.read_text()
    assert stat.S_IMODE(pipe.stat().st_mode) == 0o666
