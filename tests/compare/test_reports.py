import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert

from support.documents import full_report, overhead, report
from wslgpu_doctor.compare.reports import compare_reports
from wslgpu_doctor.model import Report
from wslgpu_doctor.plumbing.errors import DoctorError

JIT = {"code": "ptx-jit", "severity": "error", "title": "No machine code.", "seconds": 264}


def verdicts(comparison):
    return {row.name: row.verdict for row in comparison.rows}


def test_cost_that_moved_is_the_same_start(compared):
    result = compared(report([("init", 1.03), ("context", 1.59)]), report([("init", 2.53), ("context", 0.22)]))
    assert verdicts(result) == {"init": "moved", "context": "moved"}
    assert [row.percent for row in result.rows] == [145.63, -86.16]
    assert [(total.a, total.b, total.verdict) for total in result.totals] == [(2.62, 2.75, "noise")]
    assert result.headline == "Start-up is about the same: 2.6 s in A, 2.8 s in B. The cost only moved between stages."
    assert not result.regressed


def test_a_move_is_told_from_a_loss_beside_it(compared):
    a = report([("init", 1.03), ("context", 1.59), ("matmul", 1)])
    result = compared(a, report([("init", 2.53), ("context", 0.22), ("matmul", 21)]))
    assert verdicts(result) == {"init": "moved", "context": "moved", "matmul": "slower"}
    assert result.headline == "Start-up is slower in B: 23.8 s against 3.6 s in A."
    assert result.regressed


def test_a_small_loss_beside_a_large_gain_is_no_move(compared):
    result = compared(report([("import", 1.4), ("device", 172.5)]), report([("import", 3.9), ("device", 0.3)]))
    assert verdicts(result) == {"import": "slower", "device": "faster"}
    assert not result.regressed


def test_cost_can_move_into_a_stage_that_one_side_lacks(compared):
    result = compared(report([("import", 5), ("device", 1)]), report([("import", 1), ("load", 4), ("device", 1)]))
    assert list(verdicts(result).items()) == [("import", "moved"), ("load", "moved"), ("device", "noise")]


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (0.1, 0.21, "noise"),
        (4.5, 5.2, "noise"),
        (10, 12, "slower"),
        (0, 3, "slower"),
        (0, 0, "noise"),
        (2, 1, "faster"),
    ],
)
def test_a_stage_timed_once_has_a_margin(compared, a, b, verdict):
    assert verdicts(compared(report([("import", a)]), report([("import", b)]))) == {"import": verdict}


def test_groups_steady_work_and_details_stay_out_of_a_total(compared):
    def run(scale):
        stages = [
            {"group": "driver", "name": "init", "seconds": 1},
            {"group": "torch", "name": "init", "seconds": 5},
            {"group": "torch", "name": "step", "seconds": 4 * scale, "part": "steady"},
            {"group": "torch", "name": "sample", "seconds": 7 * scale, "part": "detail"},
        ]
        return report(stages)

    result = compared(run(1), run(3))
    assert [(total.group, total.a, total.b) for total in result.totals] == [("driver", 1, 1), ("torch", 5, 5)]
    assert (
        result.headline == "Start-up of PyTorch is about the same: 5.0 s in A, 5.0 s in B. Steady work is slower in B."
    )


def test_overheads_go_by_their_spread_and_more_bandwidth_is_better(compared):
    a = [overhead("launch", 4, 4.4, 5), overhead("alloc", 60, 100, 150), overhead("copy", 9, 10, 11, "B/s")]
    b = [overhead("launch", 11, 12, 13), overhead("alloc", 90, 130, 170), overhead("copy", 19, 20, 21, "B/s")]
    result = compared(report([("init", 1)], overheads=a), report([("init", 1)], overheads=b))
    assert verdicts(result) == {"init": "noise", "launch": "slower", "alloc": "noise", "copy": "faster"}
    assert result.rows[-1].percent == 100
    assert result.headline.endswith("Steady work is faster in part and slower in part in B.")


def test_a_skipped_stall_counts_as_its_estimate(compared):
    a = report([("import", 2), {"name": "device", "status": "skipped", "estimated_seconds": 260}], findings=[JIT])
    result = compared(a, report([("import", 2), ("device", 1)]))
    assert result.headline == "Start-up is faster in B: 3.0 s against about 262 s in A."
    assert [(each.code, each.in_a, each.in_b, each.seconds_a) for each in result.problems] == [
        ("ptx-jit", True, False, 264)
    ]


@pytest.mark.parametrize("status", ["failed", "crashed"])
def test_a_start_that_fails_is_not_faster(compared, status):
    result = compared(report([("device", 170)]), report([{"name": "device", "status": status, "seconds": 0.1}]))
    assert (result.rows[0].verdict, result.rows[0].percent) == ("unknown", None)
    assert result.headline == "Start-up fails in B only."
    assert result.regressed


def test_a_program_that_dies_early_is_not_faster(compared):
    died = {"command": ["python"], "exit_status": 1, "seconds": 1}
    result = compared(report([("import", 9)], "trace"), report([("import", 1)], "trace", program=died))
    assert result.headline == "Start-up fails in B only."


def test_a_start_on_the_cpu_is_compared_only_with_another(compared):
    on_gpu = report([("device", 9)])
    on_cpu = report([("device", 1)], signals=[{"kind": "gpu-not-used"}])
    lost = compared(on_gpu, on_cpu)
    assert lost.headline == "Start-up goes without the GPU in B only."
    assert (verdicts(lost), lost.regressed) == ({"device": "unknown"}, True)
    assert not compared(on_cpu, on_gpu).regressed
    assert compared(on_cpu, on_cpu).totals[0].verdict == "noise"


def test_a_new_error_is_in_the_headline(compared):
    lost = {"code": "no-device", "severity": "error", "title": "No GPU."}
    result = compared(report([("device", 9)]), report([("device", 1)], findings=[lost]))
    assert result.headline.endswith("New in B: no-device.")
    assert result.regressed


@pytest.mark.parametrize(("other", "verdict"), [(2, "faster"), (61, "unknown"), (200, "unknown")])
def test_a_timeout_is_a_lower_bound(compared, other, verdict):
    result = compared(report([{"name": "device", "status": "timed-out", "seconds": 60}]), report([("device", other)]))
    assert result.totals[0].verdict == result.rows[0].verdict == verdict
    assert "at least 60.0 s in A" in result.headline


@pytest.mark.parametrize(
    "b",
    [report([("import", 2), {"name": "device", "status": "skipped"}]), report([("import", 2)], interrupted=True)],
    ids=["skipped", "interrupted"],
)
def test_a_stage_that_did_not_run_is_no_gain(compared, b):
    assert compared(report([("import", 2), ("device", 50)]), b).totals[0].verdict == "unknown"


def test_a_log_that_ends_in_a_stall_is_no_gain(compared):
    stall = {"cause": "ptx-jit", "seconds": 30, "stage": "device", "unfinished": True}
    result = compared(report([("device", 170)], "analyze"), report([("device", 30)], "analyze", stalls=[stall]))
    assert result.totals[0].verdict == "unknown"


def test_a_log_that_was_cut_earlier_is_no_gain(compared):
    result = compared(report([("device", 170), ("epoch", 95)], "analyze"), report([("device", 171)], "analyze"))
    assert [(total.a, total.b, total.verdict) for total in result.totals] == [(265, 171, "unknown")]
    assert result.headline.endswith("265.0 s in A, at least 171.0 s in B.")


def test_a_stall_in_a_stage_that_one_log_lacks_counts(compared):
    a = report([("device", 170), ("epoch", 95)], "analyze")
    result = compared(a, report([("device", 1), ("first cuDNN call", 1100)], "analyze"))
    assert [(total.a, total.b, total.verdict) for total in result.totals] == [(265, 1101, "slower")]


@pytest.mark.parametrize(
    ("ending", "verdict"), [({}, "faster"), ({"exit_status": 1}, "unknown"), ({"ended_by_tool": True}, "unknown")]
)
def test_steady_work_is_compared_only_if_it_ran_to_its_end(compared, ending, verdict):
    def run(seconds, ending):
        program = {"command": ["python"], "exit_status": 0, "seconds": 99, "first_step_seen": True} | ending
        return report([("import", 2), {"name": "rest", "part": "steady", "seconds": seconds}], "trace", program=program)

    assert verdicts(compared(run(60, {}), run(5, ending))) == {"import": "noise", "rest": verdict}


def test_the_start_of_a_stored_run_without_a_step_lasts_to_its_exit(compared):
    def run(rest):
        stages = [("start", 0.06), {"name": "rest of the run", "part": "steady", "seconds": rest}]
        return report(stages, "trace", program={"command": ["darknet"], "exit_status": 0, "seconds": rest})

    result = compared(run(0.5), run(24))
    assert (result.totals[0].verdict, result.regressed) == ("slower", True)


def test_a_stalled_first_epoch_is_start_up_and_a_healthy_one_is_steady_work(compared):
    def healthy(epoch):
        return report([("device", 1), {"name": "first epoch", "part": "steady", "seconds": epoch}], "analyze")

    cured = compared(report([("device", 170), ("first epoch", 92)], "analyze"), healthy(3))
    assert [(row.part, row.a, row.b) for row in cured.rows[1:]] == [("start-up", 92, None), ("steady", None, 3)]
    assert cured.headline == "Start-up is faster in B: 1.0 s against 262.0 s in A."
    assert verdicts(compared(healthy(3), healthy(6)))["first epoch"] == "slower"


def test_other_spellings_of_one_set_up_are_no_difference(compared):
    def run(gpu, cuda):
        return report([("import", 1)], gpus=[{"name": gpu}], frameworks=[{"name": "torch", "cuda_version": cuda}])

    assert compared(run("NVIDIA GeForce RTX 3090", "11"), run("GeForce RTX 3090", "11.2")).differences == ()
    assert len(compared(run("A10", "12.1"), run("A100", "12.10")).differences) == 2


def test_of_several_runs_in_a_log_the_longest_is_compared(compared):
    runs = [{"group": f"run {number}", "name": "device", "seconds": seconds} for number, seconds in ((1, 3), (2, 90))]
    result = compared(report(runs, "analyze"), report([("device", 1)], "analyze"))
    assert [(row.a, row.b) for row in result.rows] == [(90, 1)]
    assert '"run 2"' in result.notes[0]


def test_repeated_names_are_paired_in_order(compared):
    result = compared(report([("wait", 1), ("wait", 5)]), report([("wait", 1), ("wait", 9)]))
    assert verdicts(result) == {"wait": "noise", "wait (2)": "slower"}


def test_two_frameworks_are_never_paired(compared):
    a, b = (
        report([{"group": name, "name": "import", "seconds": 3}], frameworks=[{"name": name}])
        for name in ("jax", "torch")
    )
    result = compared(a, b)
    assert result.headline == "No start-up was timed in both runs."
    assert [(each.name, each.a, each.b) for each in result.differences] == [("framework", "JAX", "PyTorch")]


def test_what_else_differs_is_listed_with_what_voids_first(compared):
    b = full_report() | {
        "gpus": [{"name": "NVIDIA A10", "capability": "8.6"}],
        "driver": {"version": "580.65"},
        "frameworks": [{"name": "tensorflow", "version": "2.15.1", "cuda_version": "12.2"}],
        "host": {"platform": "linux"},
        "variables": {"CUDA_VISIBLE_DEVICES": ""},
    }
    assert [(each.name, each.a, each.b, each.voids) for each in compared(full_report(), b).differences] == [
        ("TensorFlow", "2.4.1", "2.15.1", True),
        ("CUDA (TensorFlow)", "10.1", "12.2", True),
        ("GPU", "GeForce RTX 3090", "A10", True),
        ("driver", "511.65", "580.65", True),
        ("platform", "WSL2", "Linux", False),
        ("$CUDA_CACHE_MAXSIZE", "4G", "not set", False),
        ("$CUDA_VISIBLE_DEVICES", "not set", "empty", False),
    ]


def test_what_a_report_does_not_tell_is_a_note_and_no_difference(compared):
    result = compared(full_report(), report([("import", 1)], variables={"CUDA_CACHE_MAXSIZE": "4G"}))
    assert result.differences == ()
    assert "GPU and driver" in result.notes[-1]
    assert compared(full_report(), full_report()).notes == ()


def test_different_commands_are_compared_by_their_findings_alone(compared):
    result = compared(report([("import", 9)], "analyze", findings=[JIT]), report([("import", 1)], "trace"))
    assert result.rows == result.totals == ()
    assert "A is from analyze and B from trace" in result.headline
    assert [problem.code for problem in result.problems] == ["ptx-jit"]


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (report([("import", 1)], "trace"), "time different things"),
        (report([], "inspect"), "times nothing"),
        (report([], "analyze", findings=[JIT | {"code": "no-evidence", "severity": "info"}]), "shows no GPU start"),
        (report([], "analyze"), "holds a timing"),
    ],
)
def test_reports_with_nothing_to_compare_are_refused(compared, b, message):
    with pytest.raises(DoctorError, match=message):
        compared(report([], "analyze"), b)


STARTS = st.dictionaries(st.sampled_from("pqrst"), st.integers(0, 4000).map(lambda n: n / 16), min_size=1)


@given(STARTS, STARTS)
def test_swapping_the_sides_mirrors_every_verdict(first, second):
    a, b = (convert(report(stages.items()), Report) for stages in (first, second))
    mirror = {"faster": "slower", "slower": "faster"}
    forward, backward = compare_reports(a, b), compare_reports(b, a)
    assert {name: mirror.get(each, each) for name, each in verdicts(forward).items()} == verdicts(backward)
    assert (forward.totals[0].a, forward.totals[0].b) == (sum(first.values()), sum(second.values()))
    assert set(verdicts(compare_reports(a, a)).values()) == {"noise"}


def test_a_short_cause_that_one_start_leaves_unnamed_is_not_called_new(compared):
    def traced(rest, **causes):
        shares = [{"name": name, "cause": name, "seconds": seconds} for name, seconds in causes.items()]
        whole = rest + sum(causes.values())
        program = {"command": ["python"], "exit_status": 0, "seconds": whole, "start_seconds": whole}
        breakdown = [*shares, {"name": "the rest", "seconds": rest}]
        return report([("run", whole)], "trace", program=program, breakdown=breakdown)

    result = compared(traced(1.25, compiling=38, tuning=1.5), traced(0.25, tuning=1.5, importing=1.125, computing=2))
    assert [(row.name, row.a, row.b, row.verdict) for row in result.rows if row.part == "cause"] == [
        ("compiling", 38, 0, "faster"),
        ("computing", 0, 2, "slower"),
        ("tuning", 1.5, 1.5, "noise"),
        ("the rest", 1.25, 1.375, "noise"),
    ]


@pytest.mark.parametrize(("other", "name"), [("import torch", "import torch"), ("import jax", "importing modules")])
def test_a_causes_row_is_not_named_for_one_side_alone(compared, other, name):
    def traced(row):
        program = {"command": ["python"], "exit_status": 0, "seconds": 9, "start_seconds": 9}
        breakdown = [{"name": row, "cause": "import", "seconds": 8}, {"name": "the rest", "seconds": 1}]
        return report([("run", 9)], "trace", program=program, breakdown=breakdown)

    rows = compared(traced("import torch"), traced(other)).rows
    assert [row.name for row in rows if row.part == "cause"] == [name, "the rest"]
