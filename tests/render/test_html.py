import re

import msgspec
import pytest

from support.browser import running_browser
from support.documents import benchmarks, full_report, report, saved
from wslgpu_doctor import api
from wslgpu_doctor.model import Evidence
from wslgpu_doctor.verdict import judge

# The image is a file beside the page, so that a failure of escaping would reach nothing else.
HOSTILE = (
    "</title></pre></script>\"'><img src=x onerror=window.hit=1><script>window.hit=1</script>{{7*7}}&lt;\u202e\x1b"
)
SHOWN = HOSTILE.replace("\u202e", "\\u202e").replace("\x1b", "\\x1b")
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture
def page(doctor, tmp_path):
    """The page of one document, or of the comparison of two."""

    def make(*documents):
        files = [saved(tmp_path / f"<img src=x {index}>.json", each) for index, each in enumerate(documents)]
        run = doctor("show" if len(files) == 1 else "compare", *files, "-o", "page.html")
        assert run.returncode == 0, run.stderr
        return tmp_path / "page.html"

    return make


def hostile(text):
    return HOSTILE + text + "W" * 80


def hostile_benchmarks(own):
    return benchmarks({hostile("train"): len(own), hostile(own): 1}, machine_info={"pytorch_version": hostile(own)})


@pytest.mark.slow
@pytest.mark.parametrize(
    "documents",
    [
        [full_report(hostile)],
        [full_report(hostile), full_report(lambda text: hostile(text.replace("1", "2")))],
        [hostile_benchmarks("one"), hostile_benchmarks("other")],
    ],
    ids=["report", "reports", "benchmarks"],
)
def test_hostile_text_stays_text_and_fits_a_phone(browser, page, documents):
    browser.open(page(*documents), width=360)
    browser.each("details", "element.open = true")
    assert browser.value("window.hit") is None
    assert browser.each("script, img, link, iframe, [src], [href], [onerror]", "element.tagName") == ["SCRIPT"]
    assert browser.value("performance.getEntriesByType('resource').length") == 0
    assert browser.console() == []
    text = browser.value("document.querySelector('main').textContent")
    # In a quote, what repeats the command's arguments is masked.
    assert text.count(SHOWN) == text.count("onerror=window") > 3
    assert browser.value(OVERFLOW) == 0


def test_the_verdict_leads_and_bars_lie_end_to_end(browser, page):
    browser.open(page(full_report()))
    assert browser.each("h1") == ["Start-up lost 242 s: the driver had to compile GPU code."]
    assert browser.each(".stage .name") == ["import", "create device", "first matmul"]
    assert browser.each(".stage.estimated .figure") == ["~200 s"]
    shares = (
        "[element.offsetLeft - element.parentNode.offsetLeft, element.offsetWidth]"
        ".map(pixels => pixels / element.parentNode.offsetWidth)"
    )
    expected = [[0, 0.125], [0.125, 0.375], [0.5, 0.5]]
    assert browser.each(".track i", shares) == [pytest.approx(bar, abs=0.01) for bar in expected]


def test_hours_of_training_leave_the_start_readable(browser, page):
    browser.open(page(report([("import", 8), {"name": "rest", "part": "steady", "seconds": 7200}], "trace")), width=360)
    assert browser.each(".track i", "element.style.width")[0] == "80%"
    assert browser.value(OVERFLOW) == 0


def test_a_quick_group_is_folded_unless_it_failed(browser, page):
    stages = [
        {"group": "driver", "name": "cuInit", "seconds": 0.1},
        {"group": "cublas", "name": "create handle", "seconds": 0.1, "status": "failed"},
        {"group": "torch", "name": "import", "seconds": 40},
    ]
    browser.open(page(report(stages)))
    assert browser.each(".stage .name", "element.checkVisibility()") == [False, True, True]


def test_libraries_stand_against_architectures_in_order(browser, page):
    browser.open(page(full_report()))
    assert browser.each(".heading .cells span") == ["6.1", "7.5", "8.6", "12.0"]
    assert browser.each(".cells [role]") == ["✗", "✓", "JIT", "JIT"]
    assert browser.each(".cells .here[role]", "element.title") == ["8.6: the driver must compile it"]


def test_the_button_copies_the_commands_exactly(browser, page):
    browser.open(page(full_report()))
    browser.devtools("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    browser.click(".commands button")
    commands = full_report()["findings"][0]["remedies"][0]["commands"]
    assert browser.value("navigator.clipboard.readText()") == "\n".join(commands)


def test_the_page_follows_the_dark_setting(browser, page):
    file = page(full_report())
    for scheme in ("light", "dark"):
        browser.open(file, scheme=scheme)
        red = "['color', 'backgroundColor'].map(name => parseInt(getComputedStyle(document.body)[name].slice(4)))"
        text, background = browser.value(red)
        assert (text - background if scheme == "dark" else background - text) > 180


@pytest.mark.slow
def test_a_comparison_shows_both_sides_of_each_stage(browser, page):
    browser.open(page(report([("init", 1.03), ("context", 1.59)]), report([("init", 2.53), ("context", 0.22)])))
    assert browser.each(".bars .figure") == ["1.03 s", "2.53 s", "1.59 s", "220.0 ms", "2.62 s", "2.75 s"]
    assert browser.each(".outcome .badge") == ["moved", "moved", "noise"]


def test_a_report_with_nothing_in_it_has_no_empty_sections(page):
    html = page(report()).read_text()
    assert "<h1>Start-up is fine.</h1>" in html
    assert "<section" not in html


PROGRAM = {"command": ["x"], "exit_status": 0, "seconds": 1}


@pytest.mark.parametrize(
    ("fields", "tone"),
    [
        ({}, "good"),
        ({"stalls": [{"cause": "unknown", "seconds": 600}]}, "warning"),
        ({"source": "analyze"}, "info"),
        ({"source": "inspect"}, "info"),
        ({"source": "trace", "interrupted": True}, "info"),
        ({"program": PROGRAM | {"opened_driver": False}}, "good"),
        (
            {
                "program": PROGRAM | {"opened_driver": True, "first_step_seen": True},
                "source": "trace",
                "interrupted": True,
            },
            "good",
        ),
    ],
)
def test_only_a_start_that_was_seen_to_be_fine_is_green(fields, tone):
    assert f'<header class="{tone}">' in api.render(
        judge(msgspec.convert({"source": "diagnose"} | fields, Evidence)), "html"
    )


def test_short_waits_of_one_cause_share_a_line(page):
    imports = [{"cause": "import", "seconds": 0.5, "location": f"train.py:{line}"} for line in range(30)]
    others = [
        {"cause": "import", "seconds": 9, "location": "slow.py:1"},
        {"cause": "import", "seconds": 0.5, "location": "open.py:1", "unfinished": True},
        {"cause": "lock-wait", "seconds": 1.5, "location": "lock.py:1"},
    ]
    text = page(report(stages=[{"name": "import torch", "seconds": 26}], stalls=imports + others)).read_text()
    assert "import, 15.0 s" in text and "30 short waits" in text and "train.py" not in text
    assert all(stall["location"] in text for stall in others)


@pytest.mark.slow
def test_libraries_whose_loads_have_no_time_share_a_row(doctor, page, tmp_path):
    load = {"kind": "load", "part": "detail", "basis": "unknown"}
    stages = [{"name": f"load lib{index}.so", **load} for index in range(17)]
    stages += [
        {"name": "load libtimed.so", **load, "seconds": 3},
        {"name": "load libbad.so", **load, "status": "failed"},
    ]
    document = report(stages=stages)
    for text in (page(document).read_text(), doctor("show", "-v", saved(tmp_path / "a.json", document)).stdout):
        assert text.count("load 17 libraries") == 1
        assert sorted(re.findall(r"load (lib\w+)\.so", text)) == ["libbad", "libtimed"]
        assert "lib16.so" in text
