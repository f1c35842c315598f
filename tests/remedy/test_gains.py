"""Which differences between two starts count as a cure's gain."""

import msgspec
import pytest

from support import documents
from wslgpu_doctor.model import Action, Cure, Report
from wslgpu_doctor.remedy.speedup.conclusion import conclude
from wslgpu_doctor.remedy.speedup.gains import Starts, gain_in_whole, trial_of

CURE = Cure(code="xla-compile", action=Action(grade="safe", variables={"JAX_COMPILATION_CACHE_DIR": "~/.cache/jax"}))


def start(compiling, recurs, rest=5):
    finding = {"code": CURE.code, "severity": "warning", "title": "", "seconds": compiling, "recurs": recurs}
    whole = compiling + rest
    program = {"command": ["python"], "exit_status": 0, "seconds": whole, "start_seconds": whole}
    fields = {"findings": [finding], "program": program, "host": documents.full_report()["host"]}
    return msgspec.convert(documents.report(source="trace", **fields), Report)


def outcome(last, home):
    uncured = start(28, "every-start")
    return trial_of(CURE, Starts((), uncured, uncured, uncured, last), {"HOME": str(home)}, early=False).outcome


@pytest.mark.parametrize("recurs", ["once", "partly", "after-clean-up", "new-container"])
def test_a_start_that_wrote_to_the_cache_again_must_have_halved_its_cause(recurs, home):
    assert [outcome(start(seconds, recurs), home) for seconds in (21, 13)] == ["no-gain", "gained"]


def test_a_start_that_only_read_the_cache_needs_a_smaller_gain(home):
    assert [outcome(start(seconds, "every-start"), home) for seconds in (26, 21)] == ["no-gain", "gained"]


def test_a_quiet_moment_is_no_gain_for_a_cache_that_was_missed_again():
    without = [start(13.8, "every-start", rest=4), start(17, "every-start")]
    assert gain_in_whole([CURE], without, start(10.2, "partly", rest=3.6)) == 0


def test_a_gain_under_another_cause_counts_from_the_quickest_start_without_the_cure():
    without = [start(10, "every-start", rest=rest) for rest in (25, 17)]
    assert gain_in_whole([CURE], without, start(10, "once")) == 12


def test_a_gain_under_another_cause_is_less_what_the_cure_costs_in_its_own():
    assert gain_in_whole([CURE], [start(10, "every-start", rest=17)], start(14, "once")) == 8


@pytest.mark.parametrize(("compiling", "opening"), [(28, "The cures gained nothing"), (18, "No gain is proven")])
def test_the_headline_of_a_dropped_cure_agrees_with_its_figures(compiling, opening, home):
    uncured = start(28, "every-start")
    starts = Starts((), uncured, uncured, uncured, start(compiling, "once"))
    trial = trial_of(CURE, starts, {"HOME": str(home)}, early=False)
    assert conclude(starts, [trial], None, 4).headline.startswith(opening)
