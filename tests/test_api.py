import io
import json
import sys
from functools import partial

import jsonschema
import msgspec
import pytest

from support.binaries import build, old_modules
from support.doctor import REPOSITORY
from support.logs import stalled_twice, written
from wslgpu_doctor import api

# One report of each source, as schema 1's first release saved them. These files never change.
STORED = sorted((REPOSITORY / "tests/data/reports").glob("*.json"))
SAMPLE = REPOSITORY / "docs/tensorflow-stall.json"
PUBLISHED = json.loads((REPOSITORY / "docs/report.schema.json").read_text())


def holds(whole, part):
    """Whether every stored value is still there. Later releases may add fields."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", [*STORED, SAMPLE], ids=lambda path: path.name)
def test_a_stored_report_opens_whole_in_every_format(path):
    stored = json.loads(path.read_text())
    report = api.load_report(path)
    assert holds(msgspec.to_builtins(report), stored)
    jsonschema.validate(stored, PUBLISHED)
    for format in ("text", "markdown", "html", "chrome", "json"):
        assert report.findings[0].code in api.render(report, format, verbose=True)


def test_the_stored_reports_cover_every_source():
    assert {api.load_report(path).source for path in STORED} == {"diagnose", "inspect", "analyze", "trace"}


@pytest.mark.slow
def test_each_function_gives_a_report_that_fits_the_published_schema(gpu_doctor, tmp_path):
    library, environ = build(tmp_path / "libold.so", old_modules()), gpu_doctor.environment()
    reports = [
        api.diagnose(frameworks=[], libraries=[library], environ=environ),
        api.inspect([library], compute_capability="8.6", environ=environ),
        api.analyze(io.BytesIO(written(stalled_twice()).encode())),
    ]
    assert [report.findings[0].code for report in reports] == ["ptx-jit"] * 3
    traced = api.trace([sys.executable, "-c", "raise SystemExit(3)"], environ=environ)
    assert traced.program.exit_status == 3
    for report in (*reports, traced):
        jsonschema.validate(json.loads(api.render(report, "json")), PUBLISHED)


def test_comparing(tmp_path):
    assert not api.compare(SAMPLE, SAMPLE).regressed


def test_refusals_are_one_kind_of_error(tmp_path):
    for call in (api.analyze, api.load_report, lambda path: api.inspect([path]), lambda path: api.compare(path, path)):
        with pytest.raises(api.DoctorError, match="absent"):
            call(tmp_path / "absent")


@pytest.mark.slow
def test_a_progress_callback_gets_a_text_and_a_fraction(gpu_doctor, tmp_path):
    library, environ = build(tmp_path / "libold.so", old_modules()), gpu_doctor.environment()
    calls = [
        partial(api.diagnose, frameworks=[], environ=environ),
        partial(api.inspect, [library.parent], compute_capability="8.6", environ=environ),
        lambda progress: api.analyze(io.BytesIO(b"a line"), progress=progress),
    ]
    heard = []
    for call in calls:
        for progress in (
            lambda text, fraction: heard.append(text),
            lambda text, fraction=None: heard.append(text),
            heard.append,
        ):
            heard.clear()
            call(progress=progress)
            assert heard


@pytest.mark.slow
def test_a_trace_tells_the_callback_of_a_stall(doctor, tmp_path):
    told = tmp_path / "told"
    code = f"import os, time\nwhile not os.path.exists({str(told)!r}) and time.process_time() < 20: pass"
    api.trace(
        [sys.executable, "-c", code],
        environ=doctor.environment(),
        progress=lambda text, fraction: told.write_text(text),
    )
    assert told.read_text()


@pytest.mark.parametrize("frameworks", [["pytorch"], "torch"])
def test_an_unknown_framework_is_refused(frameworks):
    with pytest.raises(api.DoctorError, match="tensorflow, torch"):
        api.diagnose(frameworks=frameworks)


def test_an_unknown_format_is_refused():
    for document in (api.load_report(SAMPLE), api.compare(SAMPLE, SAMPLE)):
        with pytest.raises(api.DoctorError, match="no format 'pdf'"):
            api.render(document, "pdf")
