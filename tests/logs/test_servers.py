"""SGLang, TGI, Triton Inference Server and TensorRT-LLM, in the words of their sources."""

import json
import re

import pytest

from support.doctor import finding
from support.logs import VLLM_OPENS, analyzed, stalls, verdict, written
from wslgpu_doctor.applications import BY_NAME

POOL = (0, "pinned_memory_manager.cc:277] \"Pinned memory pool is created at '0x1' with size 256\"")
GRPC = (0, 'grpc_server.cc:1] "Started GRPCInferenceService at 0.0.0.0:8001"')
LAUNCHER, ROUTER = "text_generation_launcher:", "text_generation_router::server: router/src/server.rs:1:"
BACKEND = (0, "Using LLM with PyTorch backend")
UVICORN = "INFO:     Application startup complete."


def sglang(time, message):
    return f"[{time:%Y-%m-%d %H:%M:%S} TP0] {message}"


def tgi(time, message):
    return f"{time:%Y-%m-%dT%H:%M:%S.%f}Z  INFO {message}"


def triton(time, message):
    return f"I{time:%m%d %H:%M:%S.%f} 1 {message}"


def trtllm(time, message):
    return f"[{time:%m/%d/%Y-%H:%M:%S}] [TRT-LLM] [RANK 0] [I] {message}"


def start_of(log):
    report = analyzed(log)
    return report["application"], report["ended"], round(report["log_seconds"])


def advice(log, code):
    return str(finding(analyzed(log), code)["remedies"])


def test_a_new_sglang_is_ready_only_after_its_own_request():
    events = [
        (0, "server_args={'model_path': 'a'}"),
        (1, "Init parallel begin."),
        (2, "Init parallel ends. elapsed=2.00 s"),
        (0, "Load weight begin. avail mem=70.00 GB"),
        (30, "Load weight end. elapsed=30.00 s, type=A"),
        (0, "Running FlashInfer autotune with cache: /a.json"),
        (25, "FlashInfer autotune completed."),
        (9, f"Capture target decode CUDA graph end. bs={list(range(8, 513, 8))}, elapsed=8.00 s, mem usage=1.00 GB"),
        (0, "max_total_num_tokens=1000, chunked_prefill_size=8192"),
        (1, UVICORN),
        (4, "The server is fired up and ready to roll!"),
    ]
    log = written(events, stamp=sglang)
    assert start_of(log) == ("SGLang", "ready", 72)
    assert stalls(log) == {"rendezvous-wait": 2, "weight-loading": 30, "autotune": 25, "graph-capture": 8}


@pytest.mark.parametrize(
    "message",
    [
        "Entering DeepGEMM JIT Pre-Complie session.",
        "Entering DeepGEMM JIT Pre-Compile session.",
        "Try DeepGEMM JIT Compiling for <GEMM_NT_F8F8BF16> N=512, K=512, num_groups=1 with all Ms.",
    ],
)
def test_sglang_compiles_deepgemm(message):
    events = [(0, "server_args=ServerArgs("), (1, message), (600, "The server is fired up and ready to roll!")]
    log = written(events, stamp=sglang)
    assert stalls(log) == {"kernel-compile": 600}
    assert "sglang.compile_deep_gemm" in advice(log, "kernel-compile")


def test_an_excerpt_of_sglangs_loading():
    events = [(0, "Using model weights format ['*.safetensors']"), (77, "Load weight end. type=A")]
    assert stalls(written(events, stamp=sglang)) == {"weight-loading": 77}


def tgi_start():
    return [
        (0, f'{LAUNCHER} Args {{ model_id: "a" }}'),
        (1, f"{LAUNCHER} Download file: a.bin"),
        (70, f"{LAUNCHER} Downloaded /data/a.bin in 0:01:10."),
        (12, f"{LAUNCHER} Convert: [1/1] -- Took: 0:00:12.000100"),
        *((0, f"shard-manager: {LAUNCHER} Starting shard rank={rank}") for rank in (0, 1)),
        *[(10, f"shard-manager: {LAUNCHER} Waiting for shard to be ready... rank=0")] * 4,
        (0, f"{LAUNCHER} Server started at unix:///tmp/text-generation-server-0"),
        (0, f"shard-manager: {LAUNCHER} Shard ready in 40.0s rank=0"),
        (2, f"shard-manager: {LAUNCHER} Shard ready in 42.0s rank=1"),
        (0, f"{ROUTER} Warming up model"),
        (25, f"{ROUTER} Setting max batch total tokens to 16000"),
        (5, f"{ROUTER} Connected"),
    ]


def test_tgi_is_ready_when_its_router_is():
    log = written(tgi_start(), stamp=tgi)
    assert start_of(log) == ("TGI", "ready", 155)
    assert stalls(log) == {"download": 70, "user-code": 12, "weight-loading": 42, "graph-capture": 25}
    assert "/data" in advice(log, "network-wait")
    assert "--cuda-graphs" in advice(log, "graph-capture")


def test_tgi_waits_for_a_shard():
    log = written(tgi_start()[4:10], stamp=tgi)
    assert (start_of(log), verdict(log)) == (("TGI", "running", 40), [("weight-loading", 40)])


def test_tgi_in_json():
    def stamp(time, message):
        fields = {"message": message, "target": "text_generation_router::server"}
        if message != "Connected":
            fields = {"fields": {"message": message}, "target": "text_generation_launcher"}
        return json.dumps({"timestamp": f"{time.isoformat()}Z", "level": "INFO", **fields}, separators=(",", ":"))

    log = written([(0, "Starting shard"), (50, "Shard ready in 50.0s"), (3, "Connected")], stamp=stamp)
    assert (start_of(log), stalls(log)) == (("TGI", "ready", 53), {"weight-loading": 50})


def test_a_relative_of_tgi_is_not_taken_for_it():
    events = [(0, 'text_embeddings_router: Args { model_id: "a" }'), (3, "text_embeddings_router: main.rs:1: Ready")]
    assert start_of(written(events, stamp=tgi)) == ("", "ready", 3)


def test_triton_loads_its_models_side_by_side():
    events = [
        POOL,
        *((0, f'model_lifecycle.cc:1] "loading: {name}:1"') for name in "ab"),
        (2, "model_lifecycle.cc:2] \"successfully loaded 'a'\""),
        (88, "model_lifecycle.cc:2] \"successfully loaded 'b'\""),
        (0, "server.cc:1]"),
        "| Model | Version | Status |",
        (0, 'metrics.cc:1] "Collecting CPU metrics"'),
        (3, GRPC[1]),
    ]
    log = written(events, stamp=triton)
    assert (start_of(log), stalls(log)) == (("Triton Inference Server", "ready", 93), {"weight-loading": 90})
    assert "--model-load-thread-count" in advice(log, "weight-loading")


@pytest.mark.parametrize("opening", [[POOL], []])
def test_a_model_that_triton_loads_on_request_is_no_part_of_its_start(opening):
    events = [*opening, GRPC, (5, "model_lifecycle.cc:1] loading: a:1"), (5, "libtorch.cc:1] TRITONBACKEND_Initialize")]
    report = analyzed(written(events, stamp=triton))
    assert (report["ended"], list(report["stalls"])) == ("ready", [])


def test_triton_that_runs_vllm_is_ready_after_it():
    events = [
        POOL,
        (0, "model_lifecycle.cc:1] loading: a:1"),
        VLLM_OPENS,
        (40, "Loading weights took 40.00 seconds"),
        (2, "init engine (profile, create kv cache, warmup model) took 2.00 seconds"),
        (4, GRPC[1]),
    ]
    log = written(events, stamp=triton)
    assert (start_of(log), stalls(log)["weight-loading"]) == (("Triton Inference Server", "ready", 46), 40)


def test_tensorrt_llm_tunes_and_captures_twice():
    def warm_up(tuning, capturing):
        return [
            (1, "[Autotuner] Autotuning process starts ..."),
            (tuning, "[Autotuner] Autotuning process ends"),
            (0, "Run generation-only CUDA graph warmup for batch size=8, draft_len=0"),
            (capturing, "Run generation-only CUDA graph warmup for batch size=1, draft_len=0"),
        ]

    events = [
        BACKEND,
        (0, "Downloading model org/a from HuggingFace"),
        (60, "Finished downloading model org/a from HuggingFace"),
        (0, "Prefetching 15.00GB checkpoint files."),
        "Model init total -- 50.00s",
        (50, "Using Sampler: TorchSampler"),
        *warm_up(30, 20),
        (0, "Memory used after loading model weights (inside torch) in memory usage profiling: 15.00 GiB"),
        *warm_up(2, 5),
        UVICORN,
        (3000, "Shutting down"),
    ]
    log = written(events, stamp=trtllm)
    assert start_of(log) == ("TensorRT-LLM", "ready", 169)
    assert stalls(log) == {"download": 60, "weight-loading": 50, "autotune": 32, "graph-capture": 25}
    assert "enable_autotuner" in advice(log, "autotune")
    assert "cuda_graph_config" in advice(log, "graph-capture")


def test_a_new_tensorrt_llm_times_its_warm_up():
    phases = [(40, "attention_jit"), (5, "general"), (30, "cuda_graph_capture")]
    timer = "[warmup][pid=1][rank=0][purpose=unspecified][pass=1]"
    events = [BACKEND, *((seconds, f"{timer} {name}: done in {seconds}.0s") for seconds, name in phases), UVICORN]
    assert stalls(written(events, stamp=trtllm)) == {"kernel-compile": 40, "graph-capture": 35}


def test_a_script_with_tensorrt_llm_is_ready_at_its_requests():
    bars = [
        "Processed requests:   0%|  | 0/1 [00:00<?, ?it/s]",
        "Processed requests: 100%|██| 1/1 [03:00<00:00, 180s/it]",
    ]
    log = written([BACKEND, "Model init total -- 3.00s", *bars], stamp=trtllm)
    assert (analyzed(log)["ended"], stalls(log)) == ("ready", {"weight-loading": 3})


@pytest.mark.parametrize(
    ("server", "too_soon", "ready"),
    [
        ("SGLang", UVICORN, "The server is fired up and ready to roll!"),
        ("TGI", f"{ROUTER} Client disconnected", "\x1b[2mtext_generation_router\x1b[0m \x1b[2m1:\x1b[0m Connected"),
        ("Triton Inference Server", "Started Metrics Service at :8002", "Started Sagemaker HTTPService at :8080"),
        ("TensorRT-LLM", "INFO:     Waiting for application startup.", UVICORN),
    ],
)
def test_the_first_sign_of_being_ready_fits_raw_output(server, too_soon, ready):
    found = [bool(re.search(BY_NAME[server].ready[0], line, re.IGNORECASE)) for line in (too_soon, ready)]
    assert found == [False, True]
