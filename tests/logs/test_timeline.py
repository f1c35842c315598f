from datetime import timedelta

import pytest

from support.doctor import finding, stage
from support.logs import (
    NOON,
    VOLTA,
    WARNING,
    absl,
    analyzed,
    bar,
    classic,
    created,
    epochs,
    glog,
    opened,
    stalled_twice,
    start,
    verdict,
    written,
)

CUBLAS, CUDNN = opened("libcublas.so.10"), opened("libcudnn.so.7")
HOPPER = ("NVIDIA H100 PCIe", "9.0")
TUNED = "Relying on driver to perform ptx compilation."


def causes(log):
    return [(stall["cause"], round(stall["seconds"])) for stall in analyzed(log)["stalls"]]


def test_both_stalls_are_found_and_quoted():
    report = analyzed(stalled_twice())
    jit = finding(report, "ptx-jit")
    assert report["headline"] == "Start-up lost 230 s: the driver had to compile GPU code."
    assert jit["title"] == (
        "This TensorFlow loads CUDA 10.1, which has no machine code for the RTX 3070 (8.6). "
        "CUDA 10 can also compute wrong results on this GPU."
    )
    assert [quote["line"] for quote in jit["quotes"]] == [8, 9, 13, 12]
    assert stage(report, "create device")["seconds"] == pytest.approx(150)
    assert stage(report, "first epoch")["note"] == "compiling cuBLAS (82 s against 2 s)"


def test_the_same_start_on_a_gpu_that_the_build_knows_is_fine():
    assert analyzed([*start(VOLTA), *epochs(9, (1, CUBLAS))])["fine"]


def test_stalls_can_all_come_after_the_device():
    report = analyzed([*start(), (200, CUBLAS), (70, CUDNN), (600, TUNED)])
    assert [(each["library"], round(each["seconds"])) for each in report["stalls"]] == [
        ("TensorFlow", 200),
        ("cuBLAS", 70),
        ("cuDNN", 600),
    ]


def test_a_silence_after_the_xla_service_is_the_driver_where_cuda_is_too_old():
    service = [(0.1, "XLA service 0x1 initialized for platform CUDA"), (0, "StreamExecutor device (0): GPU")]
    assert verdict([*start(), *service, (240, "The model is built.")]) == [("ptx-jit", 240)]
    assert verdict([*start(VOLTA), *service, (240, "The model is built.")]) == [("unexplained-wait", 240)]


def test_xlas_tuning_is_not_its_compiling():
    alarm = "Trying algorithm eng0{} for conv (f32[8,8]) is taking a while..."
    for echo in (alarm, (0, alarm)):
        assert verdict([(0, alarm), (39, "The operation took 40.0s"), echo]) == [("autotune", 40)]
    assert verdict([(0, created(VOLTA)), *epochs(92, (12, alarm), (15, "Compiled cluster using XLA!"))]) == [
        ("autotune", 90)
    ]


def test_kernels_are_not_compiled_twice():
    assert verdict([*start(creating=150), (400, CUBLAS)]) == [("ptx-jit", 150), ("unexplained-wait", 400)]


@pytest.mark.parametrize("buffered", [False, True])
def test_a_stall_inside_the_first_epoch_counts_once(buffered):
    inside = [(1, CUBLAS), (70, CUDNN), (600, "TensorFloat-32 will be used for the matrix multiplication.")]
    events = [*inside, *epochs(673)] if buffered else epochs(673, *inside)
    assert verdict([*start(creating=100), *events]) == [("ptx-jit", 770)]


def test_time_that_no_epoch_accounts_for():
    log = [*start(creating=100), (1, CUBLAS), *epochs(2), (96, "Saved the model.")]
    assert verdict(log) == [("ptx-jit", 190)]


def test_one_epoch_is_measured_against_its_own_pace():
    assert verdict([*start(), "Epoch 1/1", (1, CUBLAS), bar(62, "4ms")]) == [("ptx-jit", 60)]


def test_training_after_a_cached_start_is_no_stall():
    log = [*start(), *epochs(300, (1, CUBLAS), later=300), (900, "Saved the model.")]
    assert verdict(log) == [("ptx-jit", None)]
    assert causes(log) == []


def test_loading_data_before_the_driver_opens_is_not_put_down_to_it():
    report = analyzed(start(VOLTA, loading=300))
    assert report["headline"] == "Start-up took 302 s, and 300 s of it is unexplained."


def test_listing_devices_is_not_creating_them():
    events = start(VOLTA)
    assert causes([*events[:8], (200, "Found device 0 with properties:"), *events[3:]]) == [("unknown", 200)]


def test_a_slow_first_epoch_alone_names_no_cause():
    report = analyzed(epochs(95))
    assert report["headline"] == "A wait of 93 s is unexplained."
    assert "trace" in finding(report, "unexplained-wait")["remedies"][0]["commands"][0]


def test_the_warning_predicts_a_stall_and_does_not_prove_one():
    assert verdict([(0, WARNING), (120, WARNING), (1, created(HOPPER))]) == [
        ("unexplained-wait", 120),
        ("ptx-jit", None),
    ]
    assert verdict([(0, WARNING), (120, created(HOPPER))]) == [("ptx-jit", 120)]


@pytest.mark.parametrize("events", [start()[:8], [*start(), "Epoch 1/3", (1, CUBLAS), "```"]])
def test_a_log_that_ends_in_mid_stall(events):
    report = analyzed(events)
    assert report["headline"] == "Start-up stalled: the driver was compiling GPU code."
    assert finding(report, "ptx-jit")["seconds"] is None


def test_a_healthy_log_that_is_cut_short_is_neither_stalled_nor_fine():
    assert [each["code"] for each in analyzed(start(VOLTA)[:8])["findings"]] == ["no-evidence"]


def test_a_stamp_glued_to_a_bar():
    drawn = "\x1b[1m199/200\x1b[0m \x1b[32m━━━━━━━━━━\x1b[0m \x1b[1m0s\x1b[0m 500ms/step - loss: 1.5"
    log = written([(0, "Loaded cuDNN version 8907")]) + drawn + absl(NOON + timedelta(seconds=100), "Saved.")
    assert causes(log) == []


def test_a_redrawn_bar_keeps_its_line_number():
    redrawn = "".join(f"\r{done}/500 [=>....] - ETA: 1:02:0{done}\b\b\b" for done in range(1, 9)) + "\r" + bar(82)
    report = analyzed([*start(), "Epoch 1/2", (1, CUBLAS), redrawn, "Epoch 2/2", bar(2)])
    assert finding(report, "ptx-jit")["quotes"][0] == {"line": 13, "text": bar(82)}
    assert finding(report, "ptx-jit")["seconds"] == 80


def test_a_notebook_server_does_not_split_a_stall():
    events = start(creating=150)
    assert verdict([*events[:8], "[I 12:01:10.000 NotebookApp] Saving file at /a.ipynb", *events[8:]]) == [
        ("ptx-jit", 150)
    ]


def test_xla_is_believed_and_nested_times_count_once():
    log = [
        (0, "Constant folding an instruction is taking > 1s:"),
        (29, "The operation took 30.0s"),
        (90, "[Compiling module jit_step] Very slow compile? If you want to file a bug"),
        (80, "The operation took 3m20.0s"),
        "[Compiling module jit_step] Very slow compile? If you want to file a bug",
    ]
    assert verdict(log) == [("xla-compile", 200)]


def test_an_absurd_compile_time_is_not_believed():
    assert verdict("The operation took 999999999h") == []


def test_brief_tuning_is_not_a_finding():
    assert verdict([(0, "Trying algorithm eng0{} for conv is taking a while..."), (1, "The operation took 1.9s")]) == []


def test_a_slow_first_cluster():
    log = [
        (0, created(VOLTA)),
        (3, "XLA service 0x1 initialized for platform CUDA"),
        (140, "Compiled cluster using XLA!"),
    ]
    assert verdict(log) == [("xla-compile", 140)]


def test_the_shuffle_buffer_began_ten_seconds_before_it_says_so():
    filling = [(10, f"Filling up shuffle buffer (this may take a while): {count} of 900") for count in (300, 600)]
    assert verdict([*start(VOLTA), *epochs(27, *filling, (5, "Shuffle buffer filled."))]) == [("input-pipeline", 25)]


def test_a_shuffle_buffer_that_fills_at_each_epoch_counts_once():
    filling = [(10, "Filling up shuffle buffer (this may take a while): 300 of 900"), (5, "Shuffle buffer filled.")]
    later = [each for number in (2, 3) for each in (f"Epoch {number}/9", *filling, "90/90 [======] - 17s 190ms/step")]
    assert verdict([*start(VOLTA), *epochs(17, *filling), *later]) == [("input-pipeline", 15)]


def test_a_nameless_bar_after_one_of_its_length_has_its_own_announcement():
    bar = "100%|█████| 35/35 [{}<00:00,  1.18s/it]".format
    log = [
        "loading image sizes.",
        bar("00:00"),
        "caching latents.",
        bar("01:10"),
        "steps: 1%| | 9/900 [00:09<15:00, 1.0it/s]",
    ]
    assert verdict(log) == [("dataset-prep", 70)]


def test_torch_compile_in_the_first_step():
    steps = "\r 1%|  | 1/90 [01:41<2:29:00, 101s/it]\r 12%|█ | 11/90 [01:51<03:00, 1.0s/it]"
    assert verdict(["/env/site-packages/torch/_inductor/compile_fx.py:1: UserWarning: TF32", steps]) == [
        ("torch-compile", 100)
    ]


def test_runs_are_told_apart_and_the_time_between_them_is_nobodys():
    log = written(start()[:8]) + written(stalled_twice(), NOON + timedelta(hours=5, minutes=7)) * 2
    report = analyzed(log)
    assert verdict(log) == [("ptx-jit", 460)]
    assert {each["group"] for each in report["stages"]} == {"run 1", "run 2", "run 3"}


@pytest.mark.parametrize("prefix", ["[1,{}]<stderr>:", "worker-{}  | ", "[rank{}]: ", "(Trainer pid=7{}) ", ""])
def test_ranks_lose_what_the_slowest_loses(prefix):
    ranks = [written(start(creating=seconds)).splitlines() for seconds in (150, 150, 150)]
    lines = [prefix.format(rank) + line for together in zip(*ranks, strict=True) for rank, line in enumerate(together)]
    assert verdict("\n".join(lines)) == [("ptx-jit", 150)]


@pytest.mark.parametrize("hours", [-8, 5.5, 5.75, 13])
@pytest.mark.parametrize("other", [absl, glog])
def test_two_clocks_hours_apart(hours, other):
    def mixed(time, message):
        return other(time + timedelta(hours=hours), message) if "Adding" in message else classic(time, message)

    assert verdict(written(start(creating=150), stamp=mixed)) == [("ptx-jit", 150)]
    assert causes(written(start(VOLTA), stamp=mixed)) == []


@pytest.mark.parametrize("step", [-7, -3600, -86400 * 3, 3600, 86400 * 4000])
def test_a_clock_that_steps_makes_no_stall(step):
    assert causes(start(VOLTA, creating=step + 1)) == []


def test_one_late_line_makes_no_gap():
    assert causes([*start(VOLTA), (-200, "An old line."), (201, CUBLAS)]) == []


@pytest.mark.slow
def test_a_stall_deep_in_a_long_log():
    training = "".join(f"step {step} loss 0.{step}\n" for step in range(60_000))
    log = training + written(stalled_twice()) + training + "RuntimeError: CUDA out of memory.\n"
    report = analyzed(log)
    assert verdict(log) == [("ptx-jit", 230), ("gpu-memory", None)]
    assert finding(report, "gpu-memory")["quotes"][0]["line"] == log.count("\n")


def test_work_after_training_is_not_added_to_the_stall():
    assert verdict([*stalled_twice(), (1500, "Evaluation finished.")]) == [("ptx-jit", 230)]


def test_an_excerpt_without_its_gpu_is_only_a_suspicion():
    jit = finding(analyzed([(0, CUDNN), (400, TUNED)]), "ptx-jit")
    assert (jit["severity"], jit["confidence"], jit["seconds"]) == ("warning", "possible", 400)
    assert jit["remedies"][-1]["commands"] == ("wslgpu-doctor diagnose",)


def test_old_wheels_have_no_code_for_capability_five():
    assert verdict([*start(("GeForce MX130", "5.0")), (130, CUBLAS)]) == [("ptx-jit", 130)]
    assert verdict([*start(VOLTA), (130, CUBLAS)]) == [("unexplained-wait", 130)]


@pytest.mark.parametrize("gpu", [("GeForce RTX 3070", "8.6"), ("GeForce 940MX", "5.0")])
def test_a_paste_that_stops_before_the_device_gets_a_warning(gpu):
    jit = finding(analyzed(start(gpu)[:6]), "ptx-jit")
    assert (jit["severity"], jit["seconds"]) == ("warning", None)
    assert "The log ends before the GPU is used" in jit["details"][-1]


def test_a_cuda_that_did_not_load_will_compile_nothing():
    log = [*start()[1:4], (0, "Could not load dynamic library 'libcudart.so.10.1'")]
    assert verdict(log) == [("missing-library", None)]


def test_the_oldest_formats_date_a_cuda_that_is_never_named():
    found = [(0, "Found device 0 with properties:"), "name: GeForce RTX 3070 major: 8 minor: 6"]
    assert verdict([*found, (0, "Adding visible gpu devices: 0")]) == [("ptx-jit", None)]
    assert verdict([*found, (0, opened("libcudart.so.11.0")), (0, "Adding visible gpu devices: 0")]) == []
    volta = ["name: Tesla V100 major: 7 minor: 0", (0, "Creating TensorFlow device (/gpu:0) -> (device: 0)")]
    assert verdict([*volta, (300, "step 1")]) == [("ptx-jit", 300)]


def test_a_first_epoch_far_too_slow_for_a_cold_disk():
    assert verdict(written([CUBLAS, *epochs(900)]).replace("900s", "**900s**")) == [("ptx-jit", 898)]
    assert verdict([CUBLAS, *epochs(900, later=60)]) == [("unexplained-wait", 840)]


def test_a_compile_counts_again_in_a_later_run_and_not_in_a_second_handler():
    took = "The operation took 3m0.0s"
    assert verdict([(0, took), took]) == [("xla-compile", 180)]
    assert ("xla-compile", 360) in verdict([(0, took), (4000, took)])


def test_a_gpu_described_on_several_prefixed_lines():
    log = ["web-1 | name: Quadro M1200", "web-1 | major: 5 minor: 0 memoryClockRate (GHz) 1.1"]
    assert analyzed(log)["compute_capability"] == "5.0"


def test_a_start_that_failed_is_not_also_in_mid_stall():
    log = [*start()[:8], "Status: device kernel image is invalid", *start()[2:8]]
    assert verdict(log) == [("no-kernel-image", None)]
