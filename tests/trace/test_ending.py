"""How a start ended, and the start that is a whole run."""

import json
import signal
import sys
from pathlib import Path

import pytest

from wslgpu_doctor import api
from wslgpu_doctor.trace.session import Options, with_defaults

KERAS = "class CallbackList:\n    def on_train_batch_end(self): pass\n"
STEP = "from keras.callbacks import CallbackList\nCallbackList().on_train_batch_end()\n"
TESTS = f"""\
import time, unittest
{STEP}
class Later(unittest.TestCase):
    def test_with_a_slow_fixture(self):
        time.sleep(2)
        print("finished")
"""


@pytest.fixture(autouse=True)
def _keras(write):
    write("keras/callbacks.py", KERAS)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("source", "options", "ended"),
    [
        ("", [], "exited"),
        (STEP + "raise SystemExit(3)", [], "ready"),
        (STEP + "raise SystemExit(3)", ["--until-exit"], "failed"),
        ("import os; os.kill(os.getpid(), 9)", [], "failed"),
        ("", ["--ready-on", "never"], "failed"),
        (f"import os; os.kill(os.getpid(), {signal.SIGTERM:d})", [], "interrupted"),
    ],
)
def test_a_report_says_how_the_start_ended_even_if_it_was_saved_without(doctor, traced, write, source, options, ended):
    _, report = traced(doctor, "python", write("train.py", source), options=options)
    assert report.pop("ended") == ended
    assert api.load_report(write("earlier.json", json.dumps(report))).ended == ended


def test_of_the_released_reports_only_a_trace_gets_an_ending():
    reports = map(api.load_report, (Path(__file__).parents[1] / "data/reports").glob("*.json"))
    assert [report.source for report in reports if report.ended] == ["trace"]


@pytest.mark.sampled
@pytest.mark.parametrize(("options", "command"), [(["--until-exit"], ["test_it.py"]), ([], ["-m", "unittest"])])
def test_the_start_is_the_whole_run(doctor, traced, write, options, command):
    write("test_it.py", TESTS + "if __name__ == '__main__': unittest.main()")
    run, report = traced(doctor, "python", *command, options=options)
    program = report["program"]
    assert (run.returncode, report["ended"], program["first_step_seen"]) == (0, "exited", True)
    assert program["start_seconds"] == program["seconds"]
    assert "test_it.py:7" in [stall["location"] for stall in report["stalls"]]


@pytest.mark.slow
def test_speedup_lets_tests_run_to_their_end(doctor, write):
    write("test_it.py", TESTS)
    run = doctor("speedup", "--repeatable", "--yes", "--", sys.executable, "-m", "unittest")
    assert (run.returncode, run.stdout) == (0, "finished\n" * 2)


@pytest.mark.parametrize("other", [["--until-ready"], ["--ready-on", "up"], ["--ready-port", "8000"]])
def test_a_start_has_one_end(doctor, other):
    assert "--until-exit" in doctor.refusal("trace", "--until-exit", *other, "--", "true")


@pytest.mark.parametrize(
    ("command", "runs_tests"),
    [
        (".venv/bin/pytest -q", True),
        ("micromamba run pytest", True),
        ("py -m pytest", True),
        ("python3.12 -X dev -m pytest tests/test_a.py", True),
        ("uv run --extra gpu python -m unittest", True),
        ("uvx nox", True),
        ("python train.py --data tox", False),
        ("python -m train tox", False),
        ("uv run train.py pytest", False),
        ("./train tox", False),
    ],
)
def test_a_test_runner_is_known_unless_the_user_names_an_end(command, runs_tests):
    assert with_defaults(command.split(), Options()).until_exit == runs_tests
    for named in (Options(until_ready=True), Options(ready_on="up"), Options(ready_port=80)):
        assert not with_defaults(command.split(), named).until_exit
