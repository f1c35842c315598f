"""Every installed package is read, judged and given its own cure."""

import json
import os
import re
import shutil
import zipfile

import pytest

from support.binaries import build, build_cublas, module, old_modules
from support.doctor import finding, problems
from support.environments import make_venv, old_torch, pack, real_wheel, record, write

AMPERE = ("--gpu", "RTX 3090")


@pytest.fixture
def site(tmp_path):
    return make_venv(tmp_path / "env")


def install(site, name, *architectures, version="1.0", **options):
    path = build(site / name.replace("-", "_") / "_C.so", [module(*architectures, ptx_bytes=3_000_000)], **options)
    return record(site, name, path, version=version)


def torch_on(site, cuda, version="2.9.1"):
    """One that fits every GPU of these tests."""
    major = cuda.partition(".")[0]
    write(site / "torch/__init__.py")
    write(site / "torch/version.py", f"__version__ = '{version}'\ncuda = '{cuda}'\n")
    runtime = build(site / f"torch/lib/libcudart.so.{major}")
    return build(site / "torch/lib/libtorch_cuda.so", [module("sm_80", "sm_120")], needs=[runtime], rpath="$ORIGIN")


def verdicts(report):
    return [(each["name"], each["verdict"]) for each in report["packages"]]


def commands(report, code):
    return "\n".join(command for remedy in finding(report, code)["remedies"] for command in remedy["commands"])


@pytest.mark.slow
def test_each_package_gets_a_row_and_the_worst_comes_first(doctor, site):
    install(site, "a-fine", "sm_80")
    install(site, "b-slow", "sm_70", "compute_70")
    record(site, "c-dead", build(site / "c_dead.libs/libkernels-6b43fd57.so", [module("sm_70")]))
    record(site, "d-plain", build(site / "plain.so"), site / "removed.so")
    report = doctor.report("inspect", "env", *AMPERE)
    assert verdicts(report) == [("c-dead", "cannot-run"), ("b-slow", "jit"), ("a-fine", "native")]
    assert {(each["package"], each["use"]) for each in report["libraries"]} >= {("c-dead", "if-used")}
    assert (report["headline"], problems(report)) == ("c-dead cannot run on this GPU.", ["no-kernel-image", "ptx-jit"])
    assert "libkernels" not in doctor("inspect", "env", *AMPERE).stdout
    assert "libkernels" in doctor("inspect", "env", *AMPERE, "-v").stdout


def test_forty_packages_with_every_kind_of_fault_fit_one_screen(doctor, site, tmp_path):
    runtime = build(tmp_path / "gone/libcudart.so.12")
    kinds = [
        build(tmp_path / "dead.so", [module("sm_70")]),
        build(tmp_path / "slow.so", old_modules()),
        build(tmp_path / "lacking.so", [module("sm_86")], needs=[runtime]),
        build(tmp_path / "fine.so", [module("sm_86")]),
    ]
    for number in range(40):
        record(site, f"package{number}", shutil.copy(kinds[number % 4], site / f"package{number}.so"))
    screen = doctor("inspect", "env", *AMPERE).stdout.splitlines()
    assert len(screen) <= 30
    assert "  and 37 more, 27 of them not ready (-v lists them)" in screen


@pytest.mark.slow
def test_packages_that_no_record_lists_are_found(doctor, site, tmp_path):
    build(site / "copied/_C.so", [module("sm_70")])
    build(site / "eggy/_C.so", [module("sm_70")])
    write(site / "Old_Egg-0.1.egg-info/PKG-INFO", "Name: Old_Egg\nVersion: 0.1\n")
    write(site / "Old_Egg-0.1.egg-info/top_level.txt", "eggy\n")
    build(tmp_path / "my project/src/mine/_C.so", [module("sm_70")])
    origin = {"url": (tmp_path / "my project").as_uri(), "dir_info": {"editable": True}}
    write(record(site, "mine", site / "mine.pth") / "direct_url.json", json.dumps(origin))
    build(tmp_path / "env/lib/libggml-cuda.so", [module("sm_70")])
    conda = {"name": "llama.cpp", "version": "7", "files": ["lib/libggml-cuda.so"]}
    write(tmp_path / "env/conda-meta/llama.cpp-7-0.json", json.dumps(conda))
    report = doctor.report("inspect", "env", *AMPERE)
    assert verdicts(report) == [(name, "cannot-run") for name in ("copied", "llama.cpp", "mine", "old-egg")]
    screen = doctor("inspect", "env", *AMPERE, "-v").stdout
    assert re.search(r" -e .*/my project'", screen)
    assert re.search(r"conda update -p .*/env llama.cpp", screen)


def test_broken_records_lose_no_package(doctor, site):
    info = install(site, "kernels", "sm_70")
    for name in ("RECORD", "METADATA", "direct_url.json"):
        (info / name).write_bytes(b"\xff\0[")
    assert verdicts(doctor.report("inspect", "env", *AMPERE)) == [("kernels", "cannot-run")]


@pytest.mark.slow
def test_a_name_stays_text(doctor, site):
    write(install(site, "kernels", "sm_70") / "METADATA", "Name: --index-url=x \x1b[2J<script>\nVersion: 1\n")
    report = doctor.report("inspect", "env", *AMPERE)
    assert "index" not in commands(report, "no-kernel-image")
    assert "\x1b" not in doctor("inspect", "env", *AMPERE).stdout
    assert "[2j<script>" not in doctor("inspect", "env", *AMPERE, "--format", "html").stdout


def test_a_damaged_file_is_counted_and_withholds_ready(doctor, site):
    install(site, "fine", "sm_86")
    install(site, "kernels", "sm_86")
    os.truncate(site / "kernels/_C.so", 5000)
    screen = doctor("inspect", "env", *AMPERE).stdout
    assert "Ready" not in screen
    assert "1 file unreadable" in screen and "Install kernels again" in screen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"_C": "sm_75 sm_80", "_hopper": "sm_90a"}, "native"),
        ({"_C": "sm_75 sm_80", "_newer": "sm_90 sm_100"}, "native"),
        ({"_C": "sm_75 sm_80", "_turing": "sm_75"}, "native"),
        ({"_C": "sm_75 sm_80", "_written_for_two": "sm_70 sm_90a"}, "native"),
        ({"libtorch_cuda": "sm_75 sm_80", "libtorch_cuda_linalg": "sm_90 sm_100"}, "native"),
        ({"_ampere": "sm_80", "_fallback": "sm_70 compute_70"}, "native"),
        ({"_C": "sm_75 sm_80", "_stale": "sm_60 sm_70"}, "cannot-run"),
        ({"_hopper": "sm_90a", "_blackwell": "sm_100a"}, "cannot-run"),
        ({"_C": "sm_70", "libnvjpeg": "sm_75 sm_80"}, "cannot-run"),
        ({"_C": "sm_60 sm_70 compute_70", "_hopper": "sm_90a"}, "jit"),
    ],
)
def test_kernels_for_particular_gpus_are_no_fault_beside_a_fallback(doctor, site, files, verdict):
    paths = [build(site / f"k/{name}.so", [module(*codes.split(), ptx_bytes=10**6)]) for name, codes in files.items()]
    record(site, "k", *paths)
    report = doctor.report("inspect", "env", *AMPERE)
    assert (verdicts(report), report["fine"]) == ([("k", verdict)], verdict == "native")


def test_a_current_build_that_leaves_some_kernels_as_ptx_gets_no_warning(doctor, site):
    modules = [module("sm_80", "sm_90"), module("sm_80", "compute_80", ptx_bytes=50_000_000)]
    record(site, "server", build(site / "server/_C.so", modules))
    report = doctor.report("inspect", "env", "--gpu", "H100")
    assert (problems(report), finding(report, "ptx-jit")["subject"]) == ([], "server")
    assert report["headline"] == "It runs on compute capability 9.0, and compiles some kernels if used."


def test_a_bundle_of_nvidia_libraries_counts_only_when_something_loads_it(doctor, site):
    torch_on(site, "12.8")
    curand = build(site / "nvidia/curand/lib/libcurand.so.10", old_modules())
    record(site, "nvidia-curand-cu11", curand)
    assert doctor.report("inspect", "env", *AMPERE)["fine"]
    install(site, "dice", "sm_86", needs=[curand])
    assert finding(doctor.report("inspect", "env", *AMPERE), "ptx-jit")["subject"] == "nvidia-curand-cu11"


@pytest.mark.slow
@pytest.mark.parametrize(("cuda", "loaded", "codes"), [("12.9", "128", []), ("12.6", "126", ["ptx-jit"])])
def test_bitsandbytes_takes_the_file_for_pytorchs_cuda(doctor, site, cuda, loaded, codes):
    torch_on(site, cuda)
    zipfile.ZipFile(real_wheel("bitsandbytes-0.50.2-*manylinux*.whl")).extractall(site)
    for name in ("libcublas.so.12", "libcublasLt.so.12"):
        build(site / "nvidia/cublas/lib" / name)
    report = doctor.report("inspect", "env", "--gpu", "RTX 5090")
    used = [each["name"] for each in report["libraries"] if each["use"] == "if-used"]
    assert (used, problems(report)) == ([f"libbitsandbytes_cuda{loaded}.so"], codes)
    assert ("beside a PyTorch on CUDA 12.8 or later" in str(report["findings"])) == bool(codes)
    assert doctor.report("inspect", site / "bitsandbytes", "--gpu", "RTX 5090")["fine"]


def bitsandbytes(site, version, *tags):
    files = [build(site / f"bitsandbytes/libbitsandbytes_cuda{tag}.so", [module("sm_86")]) for tag in tags]
    record(site, "bitsandbytes", *files, version=version)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("version", "tags", "cuda", "forced", "lacks", "cures"),
    [
        ("0.49.2", "128 130", "13.2", "", "132", ["install bitsandbytes==0.50.2", "export BNB_CUDA_VERSION=130"]),
        ("0.49.2", "128 130", "13.2", "130", None, []),
        ("0.49.2", "128 130", "13.0", "", None, []),
        ("0.50.0", "128 130", "13.2", "", None, []),
        ("0.50.0", "128 130", "12.8", "129", "129", ["unset BNB_CUDA_VERSION"]),
        ("0.50.0", "128 130", "14.0", "", "140", []),
        ("0.43.3", "121", "12.4", "", "124", ["install bitsandbytes==0.50.2", "export BNB_CUDA_VERSION=121"]),
        ("0.45.0", "118 124", "13.0", "", "130", ["install bitsandbytes==0.50.2"]),
        ("0.40.0", "118 121", "12.4", "", None, []),
    ],
)
def test_bitsandbytes_takes_a_neighbouring_file_only_from_0_50(doctor, site, version, tags, cuda, forced, lacks, cures):
    torch_on(site, cuda)
    bitsandbytes(site, version, *tags.split())
    report = doctor.report("inspect", "env", *AMPERE, env={"BNB_CUDA_VERSION": forced} if forced else {})
    assert problems(report) == (["missing-library"] if lacks else [])
    if lacks:
        assert f"cannot load libbitsandbytes_cuda{lacks}.so" in finding(report, "missing-library")["title"]
        printed = commands(report, "missing-library").splitlines()
        assert [line.rpartition("-m pip ")[2] for line in printed] == cures


def test_an_old_bitsandbytes_gets_its_upgrade_where_the_gpu_is_unknown(doctor, site):
    torch_on(site, "13.2")
    bitsandbytes(site, "0.49.2", "130")
    assert "bitsandbytes==0.50.2" in commands(doctor.report("inspect", "env"), "missing-library")


@pytest.mark.slow
def test_onnxruntime_cannot_run_beside_a_cublas_that_can(doctor, site):
    zipfile.ZipFile(real_wheel("onnxruntime_gpu-1.32.0-*manylinux*.whl")).extractall(site)
    record(site, "nvidia-cublas-cu12", build_cublas(site / "nvidia/cublas/lib/libcublas.so.12", [module("sm_60")]))
    run = doctor("inspect", "--python", "env", "--compute-capability", "6.1", "--check")
    assert (run.returncode, run.stdout.splitlines()[0]) == (1, "onnxruntime-gpu cannot run on this GPU.")


def test_missing_libraries_are_named_with_the_cuda_that_is_there_instead(doctor, site, tmp_path):
    record(site, "nvidia-cublas-cu11", build(site / "nvidia/cublas/lib/libcublas.so.11", [module("sm_86")]))
    install(site, "search", "sm_86", needs=[build(tmp_path / "gone/libcublas.so.12")])
    report = doctor.report("inspect", "env", *AMPERE)
    missing = finding(report, "missing-library")
    assert missing["title"].startswith("search 1.0 cannot load libcublas.so.12")
    assert missing["details"] == ["search is built for CUDA 12, and the libraries here are of CUDA 11."]
    assert commands(report, "missing-library").endswith("pip install nvidia-cublas-cu12")


def test_cupy_is_sent_to_the_variant_for_the_cuda_that_is_there(doctor, site):
    record(site, "nvidia-cublas", build(site / "nvidia/cu13/lib/libcublas.so.13", [module("sm_86")]))
    install(site, "cupy-cuda12x", "sm_86")
    _, uninstall, reinstall = commands(doctor.report("inspect", "env", *AMPERE), "missing-library").splitlines()
    assert uninstall.endswith("uninstall -y cupy-cuda12x &&") and "install cupy-cuda13x==" in reinstall


def test_an_extension_finds_what_pytorch_has_loaded_and_nothing_of_another_cuda(doctor, site, tmp_path):
    torch = torch_on(site, "13.0")
    install(site, "ops", "sm_86", needs=[torch, site / "torch/lib/libcudart.so.13"])
    assert doctor.report("inspect", "env", *AMPERE)["fine"]
    install(site, "ops", "sm_86", needs=[torch, build(tmp_path / "gone/libcudart.so.12")])
    (cure,) = finding(doctor.report("inspect", "env", *AMPERE), "missing-library")["remedies"]
    assert "nvcc of CUDA 13.0, as PyTorch has" in cure["text"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ops", "install --upgrade ops torch==2.9.1"),
        ("ops", "TORCH_CUDA_ARCH_LIST=12.0 "),
        ("flash-attn", "FLASH_ATTENTION_FORCE_BUILD=TRUE FLASH_ATTN_CUDA_ARCHS=120 "),
        ("llama-cpp-python", "CMAKE_ARGS='-DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES=120' "),
        ("torchvision", "torch==2.9.1 torchvision --index-url https://download.pytorch.org/whl/cu128"),
        ("xgboost", "install xgboost==3.2.0"),
    ],
)
def test_the_cure_is_the_packages_own(doctor, site, name, words):
    install(site, name, "sm_80", needs=[torch_on(site, "12.8")])
    assert words in commands(doctor.report("inspect", "env", "--gpu", "RTX 5090"), "no-kernel-image")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "torch", "words", "source"),
    [
        ("flash-attn", "2.13.0", None, "--no-binary flash-attn flash-attn"),
        ("flash-attn", "2.14.0+cu130", "older PyTorch, or PyTorch's own scaled_dot_product_attention", " ."),
        ("ops", "2.13.0", None, " ."),
        ("ops", "2.15.0", "If its setup.py asks for c++17", " ."),
    ],
)
def test_a_build_for_pytorch_2_14_or_later_takes_cpp20(doctor, site, name, torch, words, source):
    install(site, name, "sm_80", needs=[torch_on(site, "13.0", torch)])
    build = finding(doctor.report("inspect", "env", "--gpu", "RTX 5090"), "no-kernel-image")["remedies"][-1]
    assert words in build["text"] if words else "c++" not in build["text"]
    assert build["commands"][-1].endswith(source)


@pytest.mark.parametrize(
    ("name", "file", "gpu", "words"),
    [
        ("nvidia-cudnn-cu12", "libcudnn_ops.so.9", "GTX 1080", "install 'nvidia-cudnn-cu12<9.11'"),
        ("nvidia-cublas-cu12", "libcublas.so.12", "RTX 5090", "install --upgrade nvidia-cublas-cu12"),
    ],
)
def test_a_library_that_a_sound_package_loads_gets_the_cure(doctor, site, name, file, gpu, words):
    library = build(site / "nvidia/lib" / file, [module("sm_75", "sm_80")])
    record(site, name, library)
    install(site, "runtime", "sm_60", "sm_120", needs=[library])
    assert commands(doctor.report("inspect", "env", "--gpu", gpu), "no-kernel-image").endswith(words)


def test_a_package_is_not_charged_to_the_frameworks_start(doctor, site):
    old_torch(site)
    alone = finding(doctor.report("inspect", "env", *AMPERE), "ptx-jit")
    install(site, "extra", "compute_70")
    first, second = (each for each in doctor.report("inspect", "env", *AMPERE)["findings"] if each["code"] == "ptx-jit")
    assert (first, second["subject"], second["seconds"]) == (alone, "extra", None)


@pytest.mark.slow
def test_diagnose_names_a_package_with_only_ptx_and_warm_removes_its_stall(gpu_doctor, site):
    record(site, "slow", build(site / "slow/_C.so", old_modules()))
    record(
        site,
        "dead",
        *(build(site / f"dead/{n}.so", m) for n, m in enumerate([old_modules(), [module("sm_60", "sm_70")]])),
    )
    report = gpu_doctor.report("diagnose", "--python", "env")
    named = finding(report, "ptx-jit")
    assert (named["subject"], named["severity"], named["seconds"]) == ("slow", "warning", None)
    assert named["details"][0].startswith("If used, up to 4.0 MB of PTX is compiled: about")
    assert not any(stage["estimated_seconds"] for stage in report["stages"])
    screen = gpu_doctor("warm", "--python", "env").stdout
    assert screen.startswith("Warm: the driver has all 20 modules cached.") and "dead cannot run" in screen
    assert problems(gpu_doctor.report("diagnose", "--python", "env")) == ["no-kernel-image"]


def test_a_cudnn_that_nothing_loads_needs_no_room_in_the_cache(gpu_doctor, site):
    install(site, "fine", "sm_86")
    record(site, "nvidia-cudnn-cu11", build(site / "nvidia/cudnn/lib/libcudnn.so.8", old_modules(1, 900_000_000)))
    assert problems(gpu_doctor.report("diagnose", "--python", "env")) == []


def test_a_wheel_is_judged_apart_from_the_release_that_is_installed(doctor, site, tmp_path):
    install(site, "kernels", "sm_86")
    wheel = pack(tmp_path / "kernels.whl", build(tmp_path / "libold.so", old_modules()))
    assert doctor("inspect", "env", wheel, *AMPERE, "-v").stdout.count("libold.so  jit") == 1


def test_a_gpu_is_named_in_one_way(doctor):
    assert "give one of them" in doctor.refusal("inspect", *AMPERE, "--compute-capability", "8.6")
    assert "RTX 6000 Ada (8.9)" in doctor.refusal("diagnose", "--gpu", "RTX 6000")
