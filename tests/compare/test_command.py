import pytest

from support.documents import benchmarks, full_report, overhead, report, saved


@pytest.fixture
def pair(tmp_path):
    def run(init_seconds, context_seconds, launch, driver):
        overheads = [overhead("launch", launch * 0.9, launch, launch * 1.1)]
        stages = [("init", init_seconds), ("context", context_seconds)]
        return report(stages, overheads=overheads, driver={"version": driver}, gpus=[{"name": "RTX 3090"}])

    saved(tmp_path / "native.json", run(1.03, 1.59, 4.4e-6, "510.47"))
    saved(tmp_path / "wsl.json", run(2.53, 0.22, 11e-6, "511.65"))
    return "native.json", "wsl.json"


def test_the_screen(doctor, pair):
    assert doctor("compare", *pair).stdout == (
        "Start-up is about the same: 2.6 s in A, 2.8 s in B. The cost only moved between\n"
        "stages. Steady work is slower in B.\n"
        "! Not like for like: the runs differ in driver. Unless that is the change you\n"
        "  are testing, it voids the comparison.\n"
        "\n"
        "  A  native.json (diagnose, 2026-01-05)\n"
        "  B  wsl.json (diagnose, 2026-01-05)\n"
        "\n"
        "                 A         B    change\n"
        "Start-up    2.62 s    2.75 s    +4.96%  noise\n"
        "  init      1.03 s    2.53 s  +145.63%  moved\n"
        "  context   1.59 s  220.0 ms   -86.16%  moved\n"
        "Steady state\n"
        "  launch   4.40 µs  11.00 µs  +150.00%  slower\n"
        "\n"
        "What else differs\n"
        "  driver  510.47 → 511.65\n"
    )


def test_a_large_suite_shows_its_largest_changes_whole_and_the_rest_with_v(doctor, tmp_path):
    names = [f"test_train[detectron2_fasterrcnn_r_{number}_fpn-cuda-eager]" for number in range(200)]
    a = saved(tmp_path / "a.json", benchmarks(dict.fromkeys(names, 1)))
    b = saved(tmp_path / "b.json", benchmarks({name: 1 + index / 100 for index, name in enumerate(names)}))
    brief = doctor("compare", a.name, b.name).stdout
    assert [name for name in names if name in brief] == names[-6:]
    assert "-v shows 194 rows more." in brief
    assert max(map(len, brief.splitlines())) <= 80
    verbose = doctor("compare", a, b, "-v").stdout
    assert all(name in verbose for name in names)


def test_check_fails_only_when_b_is_worse(doctor, pair):
    assert doctor("compare", *pair).returncode == 0
    assert doctor("compare", *pair, "--check").returncode == 1
    assert doctor("compare", *reversed(pair), "--check").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_saved_comparison_shows_the_same(doctor, pair, format):
    doctor("compare", *pair, "-o", "both.json")
    shown = doctor("show", "both.json", "--format", format, "--check")
    assert shown.returncode == 1
    assert "+145.63%" in shown.stdout
    assert shown.stdout == doctor("compare", *pair, "--format", format).stdout


def test_the_home_folder_is_left_out(doctor, home):
    file = saved(home / "r.json", full_report())
    assert doctor.report("compare", file, file)["a"]["path"] == "~/r.json"


def test_names_stay_text_in_a_terminal_and_in_markdown(doctor, tmp_path):
    file = saved(tmp_path / "a.json", benchmarks({"t[\x1b[2J|<b>\n# x]": 1}))
    assert "t[\\x1b[2J|<b>\\n# x]" in doctor("compare", file, file).stdout
    assert r"| t\[\\x1b\[2J\|\<b\>\\n\# x\] |" in doctor("compare", file, file, "--format", "markdown").stdout


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("other", "message"),
    [
        (benchmarks({"x": 1}), "native.json is a wslgpu-doctor report and other.json a pytest-benchmark file"),
        (report(schema=2), "other.json has schema 2"),
        ({"traceEvents": []}, "neither a wslgpu-doctor report nor a pytest-benchmark file"),
    ],
)
def test_a_file_of_another_kind_is_refused(doctor, pair, tmp_path, other, message):
    saved(tmp_path / "other.json", other)
    assert message in doctor.refusal("compare", "native.json", "other.json")
    assert message in doctor.refusal("compare", "other.json", "native.json")


@pytest.mark.slow
def test_refusals_leave_the_files_alone(doctor, pair, tmp_path):
    doctor("compare", *pair, "-o", "both.json")
    before = {file: file.read_bytes() for file in tmp_path.glob("*.json")}
    assert "no timeline" in doctor.refusal("compare", *pair, "--format", "chrome", "-o", "both.json")
    assert "would overwrite" in doctor.refusal("compare", *pair, "-o", "wsl.json")
    assert "is a comparison" in doctor.refusal("compare", "both.json", "wsl.json")
    assert "cannot read gone.json" in doctor.refusal("compare", "gone.json", "wsl.json")
    assert before == {file: file.read_bytes() for file in tmp_path.glob("*.json")}
