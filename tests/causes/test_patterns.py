import itertools
from types import SimpleNamespace

import pytest

from wslgpu_doctor.causes.frames import user_location
from wslgpu_doctor.causes.recognition import attribute
from wslgpu_doctor.model import Activity, Frame, Local, ProcessSnapshot, ThreadStack
from wslgpu_doctor.trace.sampler import Sampler

SITE = "/env/lib/python3.12/site-packages"


@pytest.mark.parametrize(
    ("file", "name", "cause"),
    [
        ("/env/lib/python3.12/http/client.py", "HTTPResponse.read", "download"),
        (f"{SITE}/urllib3/response.py", "HTTPResponse._read_next_chunk", "download"),
        (f"{SITE}/huggingface_hub/file_download.py", "http_get", "download"),
        (f"{SITE}/torch/hub.py", "download_url_to_file", "download"),
        (f"{SITE}/tensorflow/python/data/ops/iterator_ops.py", "OwnedIterator.__next__", "input-pipeline"),
        (f"{SITE}/torch/utils/data/_utils/fetch.py", "_MapDatasetFetcher.fetch", "input-pipeline"),
        (f"{SITE}/torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__init__", None),
        (f"{SITE}/jax/_src/interpreters/pxla.py", "MeshComputation.compile", "xla-compile"),
        (f"{SITE}/jax/_src/interpreters/partial_eval.py", "DynamicJaxprTrace.default_process_primitive", "xla-compile"),
        (f"{SITE}/jax/_src/interpreters/pxla.py", "ExecuteReplicated.__call__", None),
    ],
)
def test_a_method_is_known_with_its_class_and_without(file, name, cause):
    for shown in (name, name.rpartition(".")[2]):
        found = attribute(
            ProcessSnapshot(1, Activity(), (ThreadStack((Frame(shown, file), Frame("<module>", "train.py"))),))
        )
        assert (found.cause.name if found.by_stack else None) == cause


def test_a_native_frame_without_a_library_is_not_the_users_line():
    assert user_location([Frame("0x7f3a10c0", "?"), Frame("<module>", "/project/train.py", 21)]) == "train.py:21"


@pytest.mark.parametrize(
    "generated",
    [
        "/tmp/torchinductor_me/bs/cbsql774gsz7w2eodgfridvaacelpeq4lmm3imxp6gtcdhfripxh.py",
        "/tmp/__autograph_generated_filek2_x9q0a.py",
        "<eval_with_key>.7",
    ],
)
def test_a_file_that_a_framework_generates_is_not_the_users_line(generated):
    assert user_location([Frame("call", generated, 1177), Frame("<module>", "train.py", 15)]) == "train.py:15"


@pytest.mark.parametrize("made_up", ["<string>", "<attrs generated init Config>", "<decorator-gen-1>"])
def test_code_that_an_import_generates_is_charged_to_its_package(made_up):
    frames = (
        Frame("<module>", made_up),
        Frame("_create_fn", "/env/lib/python3.12/dataclasses.py"),
        Frame("<module>", f"{SITE}/torch/fx/graph.py"),
        Frame("_find_and_load", "<frozen importlib._bootstrap>"),
        Frame("<module>", "train.py"),
    )
    found = attribute(ProcessSnapshot(1, Activity(), (ThreadStack(frames),)))
    assert (found.cause.name, found.subject) == ("import", "torch")


def test_one_xla_compile_stays_one_while_its_threads_take_turns(monkeypatch):
    python = (Frame("quick_execute", f"{SITE}/tensorflow/python/eager/execute.py"), Frame("<module>", "train.py"))
    compiler = Frame("xla::cpu::CpuCompiler::RunBackend", "", module="/libtensorflow_cc.so.2")
    busy = iter([10, 10, 11, None, 12])

    def dump(_, pid, *, native, with_locals=False):
        return [ThreadStack((compiler, *python) if native else python)]

    monkeypatch.setattr("wslgpu_doctor.trace.stacks.PySpy.dump", dump)
    monkeypatch.setattr(
        "wslgpu_doctor.system.linux.activity.ActivityMeter.read", lambda *_: Activity(next(busy), "lock")
    )
    monkeypatch.setattr("wslgpu_doctor.trace.sampler.time", SimpleNamespace(monotonic=itertools.count(100).__next__))
    sampler = Sampler(-1, lambda _: False)
    causes = [sampler.sample(lambda: "still", lambda look: look).attribution.cause.name for _ in range(5)]
    assert causes[1:] == ["xla-compile"] * 4


def seen(*places, activity=None, files=(), phases=(), **values):
    """The look at a process whose frames are these, innermost first. The last of them has the locals."""
    known = tuple(Local(name, f'"{value}"') for name, value in values.items())
    frames = [Frame(place.partition(":")[2], f"{SITE}/{place.partition(':')[0]}", 1, locals=known) for place in places]
    stack = ThreadStack((*frames, Frame("<module>", "/srv/serve.py", 9)))
    return attribute(ProcessSnapshot(1, activity or Activity(1), (stack,), files=files, phases=phases))


def test_a_class_body_is_a_part_of_its_modules_import():
    inner = [Frame(name, f"{SITE}/torch/_inductor/codecache.py") for name in ("FxGraphCache", "<module>")]
    outer = [Frame(name, "<frozen importlib._bootstrap>") for name in ("_call_with_frames_removed", "_find_and_load")]
    assert attribute(ProcessSnapshot(1, Activity(1), (ThreadStack((*inner, *outer)),))).cause.name == "import"


@pytest.mark.parametrize("folder", ["/home/kim/code", "/home/kim/my-packages"])
def test_the_name_of_a_projects_folder_does_not_change_what_is_seen(folder):
    frames = tuple(Frame(name, f"{folder}/app/model.py", 3) for name in ("build", "<module>"))
    assert "build (model.py:3)" in attribute(ProcessSnapshot(1, Activity(1), (ThreadStack(frames),))).reason


ASLEEP = Activity(wait="sleep")


@pytest.mark.parametrize(
    ("found", "cause", "subject"),
    [
        (lambda: seen("triton/compiler/compiler.py:compile"), "kernel-compile", "Triton"),
        (
            lambda: seen("triton/compiler/compiler.py:compile", "triton/runtime/autotuner.py:Autotuner._bench"),
            "autotune",
            "Triton",
        ),
        (
            lambda: seen("triton/compiler/compiler.py:compile", "torch/_inductor/async_compile.py:triton"),
            "torch-compile",
            "",
        ),
        (lambda: seen("cupy/cuda/compiler.py:_compile_with_cache_cuda"), "kernel-compile", "CuPy"),
        (lambda: seen("vllm/v1/worker/gpu_model_runner.py:GPUModelRunner.capture_model"), "graph-capture", "vLLM"),
        (
            lambda: seen("sglang/srt/model_executor/runner/decode_cuda_graph_runner.py:capture"),
            "graph-capture",
            "SGLang",
        ),
        (lambda: seen(phases=("capture",)), "graph-capture", "PyTorch"),
        (lambda: seen("flashinfer/jit/cpp_ext.py:run_ninja", activity=ASLEEP), "extension-build", "FlashInfer"),
        (
            lambda: seen("own/build.py:make", activity=Activity(wait="child", children=("ninja", "cicc"))),
            "extension-build",
            "",
        ),
        (
            lambda: seen(
                "torch/utils/file_baton.py:wait",
                "torch/utils/cpp_extension.py:_jit_compile",
                activity=ASLEEP,
                build_directory="/b",
            ),
            "lock-wait",
            "/b/lock",
        ),
        (
            lambda: seen(
                "httpcore/_sync/http11.py:_receive_response_headers", activity=ASLEEP, url="https://me:pw@example.org/a"
            ),
            "silent-peer",
            "example.org",
        ),
        (
            lambda: seen(activity=Activity(wait="disk", on_disk=True), files=("/m/a.gguf",)),
            "weight-loading",
            "/m/a.gguf",
        ),
        (lambda: seen(activity=Activity(wait="disk", on_disk=True), files=("/m/a.csv",)), "disk", "serve: <module>"),
        (lambda: seen("torch/nn/init.py:<module>"), "user-code", "torch: <module>"),
        (lambda: seen("odd/tables.py:Table.rebuild", activity=ASLEEP), "blocked", "odd: rebuild"),
        (lambda: seen("odd/tables.py:<listcomp>", "odd/tables.py:rebuild"), "user-code", "odd: rebuild"),
        (lambda: seen("torch/cuda/__init__.py:_lazy_init", phases=("discovery",)), "driver-call", ""),
    ],
)
def test_each_cause_is_known_by_its_signs(found, cause, subject):
    assert (found().cause.name, found().subject, found().location) == (cause, subject, "serve.py:9")


@pytest.mark.parametrize(
    ("file", "name", "compiles"), [("compiler.py", "compile_extra", True), ("caching.py", "Cache.load_overload", False)]
)
def test_numba_reading_its_cache_is_not_compiling(file, name, compiles):
    frames = (Frame(name, f"{SITE}/numba/core/{file}"), Frame("compile", f"{SITE}/numba/core/dispatcher.py"))
    found = attribute(ProcessSnapshot(1, Activity(), (ThreadStack((*frames, Frame("<module>", "train.py"))),)))
    assert (found.cause.name == "kernel-compile") == compiles
