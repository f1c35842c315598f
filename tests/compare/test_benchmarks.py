import json
import subprocess
import sys

import pytest
from msgspec.structs import astuple

from support.documents import benchmarks
from wslgpu_doctor.plumbing.errors import DoctorError

SUITE = """
import os, time, pytest

@pytest.mark.parametrize("model", ["resnet-cuda", float("inf"), os.environ["MODEL"]])
class TestBenchNetwork:
    def test_train(self, model, benchmark):
        benchmark.pedantic(time.sleep, [float(os.environ["PAUSE"])], rounds=3)

    def test_eval(self, model, benchmark):
        benchmark.pedantic(time.sleep, [0.001], rounds=1)
"""


@pytest.mark.slow
def test_files_that_pytest_benchmark_wrote_with_and_without_raw_data(doctor, tmp_path):
    (tmp_path / "test_bench.py").write_text(SUITE)
    for model, pause, option in (("bert", 0.001, "--benchmark-json=a.json"), ("yolo", 0.02, "--benchmark-autosave")):
        environ = doctor.environment({"MODEL": model, "PAUSE": pause})
        subprocess.run([sys.executable, "-m", "pytest", "-q", option], cwd=tmp_path, env=environ, check=True)
    files = [tmp_path / "a.json", *tmp_path.glob(".benchmarks/*/*.json")]
    a, b = ({test["name"]: test["stats"] for test in json.loads(file.read_text())["benchmarks"]} for file in files)
    assert "data" in a["test_train[inf]"]
    assert "data" not in b["test_train[inf]"]

    result = doctor.report("compare", *files)
    assert {row["name"]: (row["a"], row["b"]) for row in result["rows"]} == {
        name: (a[name]["mean"], b[name]["mean"]) for name in a.keys() & b.keys()
    }
    assert [(tally["group"], tally["tests"]) for tally in result["tallies"]] == [("train", 2), ("eval", 2), ("all", 4)]
    assert sorted(result["only_in_a"]) == ["test_eval[bert]", "test_train[bert]"]
    assert sorted(result["only_in_b"]) == ["test_eval[yolo]", "test_train[yolo]"]


def test_percent_is_of_the_means(compared):
    result = compared(benchmarks({"test_eval[x]": 0.0415120}), benchmarks({"test_eval[x]": 0.0464571}))
    assert [(row.percent, row.verdict) for row in result.rows] == [(11.91, "slower")]
    assert result.headline == "B takes 11.91% more time than A, by the geometric mean of 1 test."
    assert result.regressed


def test_train_and_eval_are_counted_apart(compared):
    b = {"test_train[a]": 2, "test_train[b]": 0.5, "test_train[c]": 1.05, "test_eval[a]": 1.07, "test_eval[b]": 0.93}
    result = compared(benchmarks(dict.fromkeys(b, 1)), benchmarks(b))
    assert [astuple(tally) for tally in result.tallies] == [
        ("train", 3, 1.64, 1, 1, 1, 1, 0),
        ("eval", 2, -0.25, 1, 0, 1, 0, 0),
        ("all", 5, 0.88, 2, 1, 2, 1, 0),
    ]


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("test_eval[pretrained_train_net-cuda]", "eval"),
        ("test_model[resnet-train-cuda]", "train"),
        ("test_training_step", "train"),
        ("test_retrieval[constraint]", "other"),
    ],
)
def test_the_group_comes_from_whole_words(compared, name, group):
    assert compared(benchmarks({name: 1}), benchmarks({name: 1})).rows[0].group == group


def test_a_difference_within_the_spread_is_noise_and_still_counted(compared):
    result = compared(benchmarks({"test_x": 1}, stddev=0.01), benchmarks({"test_x": 1.2}, stddev=0.3))
    assert (result.rows[0].verdict, result.tallies[0].slower_10, result.tallies[0].noisy) == ("noise", 1, 1)
    assert "within the noise" in result.headline
    assert not result.regressed


def test_a_mean_of_zero_stays_out_of_the_geometric_mean(compared):
    result = compared(benchmarks({"x": 0, "y": 1, "z": 1}), benchmarks({"x": 1, "y": 0, "z": 2}))
    assert [row.percent for row in result.rows] == [None, -100, 100]
    assert result.tallies[-1].percent == 100


def test_namesakes_are_told_apart_by_their_full_names(compared):
    def suite(*means):
        return {"benchmarks": [{"name": "t", "fullname": f"{m}.py::t", "stats": {"mean": mean}} for m, mean in means]}

    result = compared(suite(("x", 1), ("y", 2)), suite(("y", 3)))
    assert [(row.name, row.percent) for row in result.rows] == [("y.py::t", 50)]
    assert result.only_in_a == ("x.py::t",)
    with pytest.raises(DoctorError, match="more than once"):
        compared(suite(("x", 1), ("x", 2)), suite(("x", 3)))


def test_another_pytorch_voids_the_comparison(compared):
    a = benchmarks({"x": 1}, machine_info={"pytorch_version": "1.11", "release": "5.13.0", "node": "one"})
    b = benchmarks({"x": 1}, machine_info={"pytorch_version": "1.12", "release": "5.10-WSL2", "node": "two"})
    assert [(each.name, each.voids) for each in compared(a, b).differences] == [("PyTorch", True), ("kernel", False)]


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (benchmarks({}), "holds no benchmarks"),
        (benchmarks({"y": 1}), "no test in common"),
        (benchmarks({"x": -1}), r"damaged pytest-benchmark file.*benchmarks\[0\].stats.mean"),
        (benchmarks({"x": float("nan")}), "damaged pytest-benchmark file"),
        ({"benchmarks": [{"name": "x", "real_time": 3}]}, "stats"),
    ],
)
def test_unusable_files_are_refused(compared, b, message):
    with pytest.raises(DoctorError, match=message):
        compared(benchmarks({"x": 1}), b)
