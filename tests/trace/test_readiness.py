"""When a start ends."""

import json

import pytest

from support.doctor import finding, stage
from support.slow_starts import free_port, silent_port

SERVER = (
    "import socket, sys, time; time.sleep(0.6); s = socket.create_server(('127.0.0.1', int(sys.argv[1]))); s.accept()"
)


def test_a_text_ends_the_start_though_it_is_coloured_buffered_and_split(doctor, traced):
    program = "import time; print('is re', end=''); time.sleep(0.5); print('\\x1b[1mady'); time.sleep(1)"
    _, report = traced(doctor, "python", "-c", program, options=["--ready-on", "is ready"])
    assert report["program"]["ready_by"] == "output"
    assert 0.5 < report["program"]["start_seconds"] <= report["program"]["seconds"] - 0.5
    assert stage(report, "rest of the run")["part"] == "steady"


@pytest.mark.slow
def test_a_port_ends_the_start_and_the_budget_judges_it(doctor, traced):
    for budget, status in ((600, 0), (0.3, 1)):
        port = free_port()
        options = ["--ready-port", port, "--until-ready", "--budget", budget]
        run, report = traced(doctor, "python", "-c", SERVER, port, options=options)
        assert (run.returncode, report["program"]["ready_by"]) == (status, "port")
        assert ("over the budget" in report["headline"]) == bool(status)


def test_a_server_that_was_there_before_is_not_this_program(doctor, traced):
    _, report = traced(doctor, "sleep", "0.5", options=["--ready-port", silent_port()])
    assert (report["program"]["ready_by"], report["notes"]) == (None, [])
    assert "had not become ready" in finding(report, "program-failed")["title"]


@pytest.mark.parametrize(
    "option", [("--ready-on", ""), ("--ready-port", "70000"), ("--budget", "-1"), ("--budget", "nan")]
)
def test_a_bad_option_is_refused_before_the_program_starts(doctor, tmp_path, option):
    assert option[0] in doctor.refusal("trace", *option, "--", "touch", "started")
    assert not (tmp_path / "started").exists()


@pytest.mark.slow
def test_a_wait_after_the_last_phase_makes_the_start_slower(doctor):
    for name, seconds in (("a.json", 0), ("b.json", 2.5)):
        doctor("trace", "-o", name, "--", "python", "-c", f"import time; time.sleep({seconds})")
    run = doctor("compare", "--check", "a.json", "b.json")
    assert (run.returncode, "Start-up, by cause" in run.stdout) == (1, True)


@pytest.mark.slow
def test_a_program_that_ends_before_it_is_ready_passes_no_gate(doctor, tmp_path):
    doctor("trace", "--ready-on", "READY", "-o", "good.json", "--", "sh", "-c", "sleep 1; echo READY")
    run = doctor("trace", "--ready-on", "READY", "--budget", "10", "-o", "bad.json", "--", "sh", "-c", "false | cat")
    report = json.loads((tmp_path / "bad.json").read_text())
    assert (run.returncode, report["headline"]) == (1, "The program ended before it was ready.")
    compared = doctor("compare", "--check", "good.json", "bad.json")
    assert (compared.returncode, compared.stdout.splitlines()[0]) == (1, "Start-up fails in B only.")
