"""The outcome of two reports, in a few short sentences."""

import math
from collections.abc import Sequence

from wslgpu_doctor.model import FRAMEWORK_TITLES, Problem, Reading, Row, Side
from wslgpu_doctor.plumbing.units import duration, listed, rough_duration

_TITLES = dict(
    [("driver", "the driver"), ("cublas", "cuBLAS"), ("library", "the libraries"), *FRAMEWORK_TITLES.items()]
)


def reports_headline(
    sides: tuple[Side, Side], totals: Sequence[Row], rows: Sequence[Row], problems: Sequence[Problem]
) -> str:
    a, b = sides
    if a.source != b.source:
        return f"Only the findings can be compared: A is from {a.source} and B from {b.source}, whose stages differ."
    sentences = [_start_up(total, rows) for total in _leading(totals)] or ["No start-up was timed in both runs."]
    steady = {each.verdict for each in rows if each.part == "steady"}
    if changed := sorted(steady & {"faster", "slower"}):
        sentences.append(f"Steady work is {' in part and '.join(changed)}{' in part' * (len(changed) - 1)} in B.")
    # A start that no longer finds the GPU is quick too.
    if new := [problem.code for problem in problems if not problem.in_a and problem.severity == "error"]:
        sentences.append(f"New in B: {listed(new)}.")
    return " ".join(sentences)


def _leading(totals: Sequence[Row]) -> list[Row]:
    """The starts that tell most: a failure and the largest change each way, a framework's before the driver's."""
    shared = [each for each in totals if "absent" not in (each.reading_a.status, each.reading_b.status)]
    shared.sort(key=lambda each: (each.group not in FRAMEWORK_TITLES, -abs((each.b or 0) - (each.a or 0))))
    kinds = (
        [each for each in shared if each.reading_a.broke != each.reading_b.broke],
        [each for each in shared if each.verdict == "slower"],
        [each for each in shared if each.verdict == "faster"],
    )
    return [kind[0] for kind in kinds if kind] or sorted(shared, key=lambda each: None in (each.a, each.b))[:1]


def _start_up(total: Row, rows: Sequence[Row]) -> str:
    name = _TITLES.get(total.group, total.group)
    subject = f"Start-up of {name}" if name else "Start-up"
    a, b = total.reading_a, total.reading_b
    if a.broke and b.broke:
        return f"{subject} fails in both runs."
    if a.broke or b.broke:
        fault = "goes without the GPU" if "no-gpu" in (a.status, b.status) else "fails"
        return f"{subject} {fault} in {'A' if a.broke else 'B'} only."
    if a.value is None or b.value is None:
        return f"{subject} was not timed in both runs."
    figures = f"{_figure(a, a.value)} in A, {_figure(b, b.value)} in B"
    if total.verdict == "unknown":
        return f"{subject} cannot be compared, as a run shows only part of it: {figures}."
    if total.verdict == "noise":
        moved = any(each.verdict == "moved" and each.group == total.group for each in rows)
        return f"{subject} is about the same: {figures}." + (" The cost only moved between stages." if moved else "")
    figures = f"{_figure(b, b.value)} against {_figure(a, a.value)} in A"
    return f"{subject} is {total.verdict} in B: {figures}.{_main_cause(total, rows)}"


def _main_cause(total: Row, rows: Sequence[Row]) -> str:
    """Empty unless one cause makes most of the difference."""
    # The last row is the rest.
    for each in [each for each in rows if each.part == "cause"][:-1]:
        if ((each.b or 0) - (each.a or 0)) / ((total.b or 0) - (total.a or 0) or math.inf) > 0.5:
            return f' Most of the difference is in "{each.name}".'
    return ""


def _figure(reading: Reading, seconds: float) -> str:
    if reading.basis == "estimated":
        return f"about {rough_duration(seconds)}{' or more' if reading.at_least else ''}"
    return f"{'at least ' if reading.at_least else ''}{duration(seconds)}"
