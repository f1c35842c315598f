"""Every second of a log's start is accounted for, and the start is judged as a whole."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.doctor import finding
from support.logs import analyzed, logging, stalls, verdict, written

GPU, READY = "Using device: cuda", "Server is ready"
LINES = [
    "Loading the model",
    "Downloading the vocabulary",
    "Tokenizing the corpus",
    "Installing requirements",
    "Reticulating splines",
    "Model loaded",
    "Warm-up took 7 s",
    "The weather is mild",
]
starts = st.lists(st.tuples(st.integers(0, 200), st.sampled_from(LINES)), max_size=8, unique_by=lambda each: each[1])


def app(*events):
    return written([(0, GPU), *events], stamp=logging)


def shares(report):
    return {each["cause"]: round(each["seconds"], 2) for each in report["breakdown"]}


@given(starts, st.integers(1, 200))
def test_the_parts_add_up_to_the_start(events, last):
    report = analyzed(app((7, "Hello"), *events, (last, READY), (5000, "Goodbye")))
    whole = 7 + sum(wait for wait, _ in events) + last
    assert (report["ended"], report["log_seconds"]) == ("ready", pytest.approx(whole))
    assert sum(shares(report).values()) == pytest.approx(whole, abs=0.05)


@pytest.mark.slow
@given(starts, st.integers(2, 40))
def test_printing_more_often_changes_nothing(events, times):
    events = [(1, "Memory in use: 0 MB"), *events, (30, READY)]
    chatty = events[:1]
    for wait, text in events[1:]:
        # In whole milliseconds, as the stamps are, so that both logs are of one length.
        step, rest = divmod(wait * 1000, times)
        chatty += [(step / 1000, f"Memory in use: {count} MB") for count in range(times - 1)]
        chatty.append(((step + rest) / 1000, text))
    quiet, loud = analyzed(app(*events)), analyzed(app(*chatty))
    assert shares(loud) == pytest.approx(shares(quiet), abs=0.05)
    assert bool(verdict(app(*chatty))) == bool(verdict(app(*events)))


def test_a_load_that_prints_as_it_goes():
    progress = [(8, f"{count} of 40") for count in range(40)]
    assert verdict(app((0, "Loading the model"), *progress, (0, READY))) == [("weight-loading", 320)]


def test_an_activity_lasts_until_another_begins():
    log = app((0, "Loading model weights"), (40, "Building the model"), (40, "Opening the socket"), (70, READY))
    assert stalls(log) == {"weight-loading": 80, "unknown": 70}


@pytest.mark.parametrize("end", [READY, "Model loaded"])
def test_a_port_that_opens_before_the_load_is_not_the_end(end):
    log = app((1, "Metrics listening on port 9090"), (0, "Loading the model"), (300, end), (900, "Goodbye"))
    assert (verdict(log), analyzed(log)["log_seconds"]) == ([("weight-loading", 300)], 301)


def test_idling_before_a_load_on_demand_is_left_out():
    log = app((1, "Running on http://127.0.0.1:80"), (3000, "Loading the model"), (40, "Model loaded"))
    assert analyzed(log)["log_seconds"] == 41


def test_a_download_after_the_start_is_left_out():
    assert stalls(app((1, READY), (500, "Download took 400 s"))) == {}


def test_a_forecast_does_not_hide_what_is_announced():
    assert verdict(app((0, "Loading model weights, this may take a while"), (300, READY))) == [("weight-loading", 300)]
    report = analyzed(app((0, "Loading model weights, this may take a while"), (25, READY)))
    assert report["headline"] == "Start-up took 25 s. Its largest part, 25 s, went to reading the model."
    assert not report["fine"]


def test_small_causes_add_up(doctor):
    log = app((17, "Imports took 17 s"), (18, "Download took 18 s"), (0, READY))
    assert verdict(log) == [("network-wait", 18), ("slow-import", 17)]
    assert doctor("analyze", "-", "--check", input=log).returncode == 1


def test_the_programs_own_work_leads_and_passes_the_check():
    report = analyzed(app((720, "Reticulating splines took 720 s"), (1, READY)))
    assert report["headline"] == "Start-up took 12 min. Its largest part, 12 min, went to the program's own work."
    assert (report["fine"], finding(report, "time-elsewhere")["severity"]) == (False, "info")


@pytest.mark.parametrize(
    ("bar", "cause"),
    [
        ("Packing train dataset: 100%|██████████| 900/900 [04:12<00:00, 3.57 examples/s]", "dataset-prep"),
        ("train: Scanning /data/labels... 90 images, 0 corrupt: 100% ━━━━━━━━━━━━ 90/90 0.4it/s 4:12", "dataset-prep"),
        ("Loading weights ━━━━━━━━━━━━━━━━━━━━ 100% 0:04:12 0:00:00", "weight-loading"),
        ("   ━━━━━━━━━━━━━━━━━━━━ 900.1/900.1 MB 3.6 MB/s 0:04:12", "download"),
        ("model.bin  100%[===================>]   1.20G  4.87MB/s    in 4m 12s", "download"),
        ("170498071/170498071 [==============================] - 252s 1us/step", "download"),
    ],
)
def test_any_progress_bar(bar, cause):
    assert stalls(f"{bar}\n{READY}") == {cause: 252}


def test_the_time_to_go_is_not_time_spent():
    assert stalls(f"Loading weights ━━━━━━━━━━╸━━━━━━━━━ 50% 0:04:12\n{READY}") == {}


@pytest.mark.parametrize("stamp", ["[{:.3f}s] ", "[{:,.0f}ms] ", "{:.1f}s 12 "])
def test_offsets_from_the_launch(stamp):
    scale = 1000 if "ms" in stamp else 1
    lines = [stamp.format(time * scale) + text for time, text in ((2, "Loading the model"), (92, READY))]
    assert stalls("\n".join(lines)) == {"weight-loading": 90}


def test_a_first_step_against_the_later_ones():
    stated = [f"step {step} | loss 2.31 | dt: {time}.25ms" for step, time in enumerate((90500, 500, 510, 490))]
    assert verdict("\n".join(stated)) == [("unexplained-wait", 90)]
    stamped = [(wait, f"iteration {step} reward {step}.5") for step, wait in ((10, 100), (20, 10), (30, 10))]
    assert verdict(app(*stamped)) == [("unexplained-wait", 90)]
    assert verdict(app((0, "jaxlib is here"), *stamped)) == [("xla-compile", 90)]
    assert verdict(" 2%|  | 10/500 [01:40<08:10, 1.00s/it]") == [("unexplained-wait", 90)]


def test_work_in_unknown_words_is_no_wait():
    frames = [(90, f"Frame {count} rendered") for count in range(20)]
    assert verdict(app(*frames)) == []
    assert verdict(app((200, "Hello"), *frames)) == [("unexplained-wait", 200)]


def test_a_bare_duration_times_what_was_announced():
    assert stalls("Loading the model...\nDone in 90 s") == {"weight-loading": 90}


@pytest.mark.parametrize(
    ("last", "ended"), [(READY, "ready"), ("Hello", "running"), ("RuntimeError: the model is broken", "failed")]
)
def test_how_a_start_ended(last, ended):
    assert analyzed(app((3, "Hm")) + last)["ended"] == ended


def test_a_nameless_bar_takes_the_name_of_the_line_before_it():
    bars = [f"{done}%|#| {done}/100 [{done // 2:02}:00<01:00, 30.00s/it]" for done in (0, 50, 100)]
    assert stalls("\n".join(["Prepare the data", *bars, "Epoch 1/3"])) == {"dataset-prep": 3000}
    assert stalls("\n".join(["Hello", *bars])) == {}


def test_files_and_steps_that_follow_one_another_add_up():
    files = [f"part-{name}.bin: 100%|#| {size}G/{size}G [01:00<00:00, 20.0MB/s]" for name, size in ("a1", "b2")]
    assert stalls("\n".join(files)) == {"download": 120}
    assert stalls("\n".join([*files, "Fetching 2 files: 100%|#| 2/2 [01:05<00:00, 30.0s/it]"])) == {"download": 65}


def test_waits_before_the_first_stamp_add_up():
    log = "Prepared 9 packages in 30.07s\nInstalled 9 packages in 44.20s\n" + app((1, READY))
    assert stalls(log) == {"package-install": 74}


def test_a_first_step_that_times_its_wait_for_data():
    steps = [f"iter {step} loss: 2.31 time: {time + 1}.25 data: {time}.15" for step, time in enumerate((90, 0, 1, 0))]
    assert verdict("\n".join(steps)) == [("input-pipeline", 90)]


def drawing(name, done, seconds):
    return f"{name}: {done}%|#| {done}/100 [00:{seconds:02}<00:01, 9.00 examples/s]"


def test_bars_that_ranks_overwrite_count_once():
    names = ("Map", "Map", "MaMap", "Map", "ap", "Map (num_p", "Map")
    bars = [drawing(name, 15 * index, 6 * index) for index, name in enumerate(names)]
    bars = [bars[0], *bars, drawing("Map", 100, 37), drawing("p", 95, 38), drawing("Map", 100, 40)]
    assert stalls("\r".join(bars) + f"\n{READY}") == {"dataset-prep": 40}


@pytest.mark.parametrize("second", [(0, 50, 100), (100,), (50,)])
def test_bars_of_one_length_that_follow_one_another_add_up(second):
    bars = [drawing("Map", done, done // 5) for done in (0, 50, 100)]
    bars += [drawing("Filter", done, 30 * done // second[-1]) for done in second]
    assert stalls("\n".join([*bars, READY])) == {"dataset-prep": 50}


def test_an_unstamped_announcement_lapses_after_many_other_lines():
    others = [f"Part {letter} is in place" for letter in "abcdefghijklmnopqrstuvwxyz"]
    assert stalls(app("Building the index", *others, (200, READY))) == {"unknown": 200}
    assert stalls(app("Building the index", *others[:6], (200, READY))) == {"dataset-prep": 200}
    assert stalls(app("Building the index", *others[:1] * 99, (200, READY))) == {"dataset-prep": 200}
    assert stalls(app((0, "Building the index"), *others, (200, READY))) == {"dataset-prep": 200}
