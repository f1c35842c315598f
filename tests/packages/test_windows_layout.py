"""Windows environments as WSL sees them. Their python.exe is an empty file, so running it would fail."""

import pytest

from support.binaries import build_pe, module, old_modules
from support.doctor import finding, problems
from support.environments import record, write

AMPERE = ("--gpu", "RTX 3090")


@pytest.fixture
def venv(tmp_path):
    folder = tmp_path / "mnt/d/My Projects/venv"
    write(folder / "Scripts/python.exe")
    settings = "home = C:\\Python310\r\ninclude-system-site-packages = true\r\nversion = 3.10.9\r\n"
    write(folder / "pyvenv.cfg", settings)
    (folder / "Lib/site-packages").mkdir(parents=True)
    return folder


@pytest.mark.parametrize("choice", [(), ("--python",)])
def test_a_venv_and_its_base_are_read(doctor, venv, tmp_path, choice):
    base = tmp_path / "mnt/c/Python310/Lib/site-packages"
    record(base, "onnxruntime-gpu", build_pe(base / "onnxruntime/cuda.dll", [module("sm_90")]), version="1.32.0")
    build_pe(venv / "Lib/site-packages/fine/_C.cp310-win_amd64.pyd", [module("sm_86")])
    report = doctor.report("inspect", *choice, venv / "Scripts/python.exe" if choice else venv, *AMPERE)
    assert [(each["name"], each["verdict"]) for each in report["packages"]] == [
        ("onnxruntime-gpu", "cannot-run"),
        ("fine", "native"),
    ]
    (cure,) = finding(report, "no-kernel-image")["remedies"]
    # Later releases have no wheels for Python 3.10.
    assert cure["commands"] == ['python -m pip install "onnxruntime-gpu[cuda,cudnn]==1.22.0"']
    assert cure["side"] == "powershell"


def test_tensorflow_takes_its_dlls_from_path(doctor, venv, tmp_path):
    package = venv / "Lib/site-packages/tensorflow"
    write(package / "__init__.py")
    facts = "{'cuda_version': '64_101', 'cudnn_version': '64_7', 'is_cuda_build': True}"
    write(package / "python/platform/build_info.py", f"build_info = {facts}")
    build_pe(package / "python/_pywrap_tensorflow_internal.pyd", old_modules())
    report = doctor.report("inspect", venv, *AMPERE)
    assert problems(report) == ["missing-library", "ptx-jit"]
    assert "loads CUDA 10.1" in finding(report, "ptx-jit")["title"]
    assert "/mnt/" not in str([each["remedies"] for each in report["findings"]])

    toolkit = tmp_path / "mnt/c/CUDA/bin"
    for name in ("cudart64_101", "CUDNN64_7", "cufft64_10", "curand64_10", "cusolver64_10", "cusparse64_10"):
        build_pe(toolkit / f"{name}.dll")
    build_pe(toolkit / "cublas64_10.dll", old_modules())
    report = doctor.report("inspect", venv, *AMPERE, env={"PATH": f"{doctor.environ['PATH']}:{toolkit}"})
    assert problems(report) == ["ptx-jit"]
    assert "cublas64_10.dll" in [each["name"] for each in report["libraries"] if each["use"] == "start"]


def test_pytorch_brings_cudnn_and_its_parts(doctor, venv):
    package = venv / "Lib/site-packages/torch"
    write(package / "__init__.py")
    write(package / "version.py", "cuda = '12.8'")
    build_pe(package / "lib/torch_cuda.dll", [module("sm_86")], needs=["cudnn64_9.dll", "KERNEL32.dll"])
    build_pe(package / "lib/cudnn64_9.dll")
    build_pe(package / "lib/cudnn_ops64_9.dll", [module("sm_90")])
    assert "cudnn_ops64_9.dll" in finding(doctor.report("inspect", venv, *AMPERE), "no-kernel-image")["title"]


def test_the_commands_that_run_python_point_to_inspect(doctor, venv):
    assert "`inspect` can read" in doctor.refusal("diagnose", "--python", venv)


def test_a_program_brings_the_dlls_beside_it(doctor, tmp_path):
    build_pe(tmp_path / "darknet.exe", [module("sm_86")], needs=["cublas64_10.dll"], program=True)
    build_pe(tmp_path / "cublas64_10.dll", old_modules())
    report = doctor.report("inspect", "darknet.exe", *AMPERE)
    assert finding(report, "ptx-jit")["title"].startswith("cublas64_10.dll has no machine code")
    assert "warm" not in str(report["findings"])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("python", "file", "source", "folder", "found"),
    [
        ("3.10.9", "_C.pyd", "", "CUDA/bin", False),
        ("3.10.9", "_C.pyd", "", "Windows/System32", True),
        ("3.10.9", "_C.pyd", "os.add_dll_directory(toolkit)", "CUDA/bin", True),
        ("3.10.9", "kernels.dll", "", "CUDA/bin", True),
        ("3.7.9", "_C.pyd", "", "CUDA/bin", True),
    ],
)
def test_path_does_not_serve_an_extension_module(doctor, venv, tmp_path, python, file, source, folder, found):
    site, folder = venv / "Lib/site-packages", tmp_path / "mnt/c" / folder
    write(venv / "pyvenv.cfg", f"version = {python}")
    write(site / "ops/__init__.py")
    write(site / "ops/_setup.py", source)
    record(site, "ops", build_pe(site / "ops/core" / file, [module("sm_86")], needs=["cudart64_12.dll"]))
    build_pe(folder / "cudart64_12.dll")
    report = doctor.report("inspect", venv, *AMPERE, env={"PATH": f"{doctor.environ['PATH']}:{folder}"})
    assert problems(report) == ([] if found else ["missing-library"])
    if not found:
        (cure,) = finding(report, "missing-library")["remedies"]
        assert "mnt/c/CUDA/bin" in cure["text"] and "os.add_dll_directory" in cure["text"]


def test_path_serves_a_dll_that_is_opened_by_name(doctor, venv, tmp_path):
    site = venv / "Lib/site-packages"
    record(site, "ctranslate2", build_pe(site / "ctranslate2/_ext.pyd", [module("sm_86")]), version="4.9.4")
    assert problems(doctor.report("inspect", venv, *AMPERE)) == ["missing-library"]
    folder = build_pe(tmp_path / "CUDA/bin/cublas64_12.dll").parent
    assert problems(doctor.report("inspect", venv, *AMPERE, env={"PATH": f"{doctor.environ['PATH']}:{folder}"})) == []


def test_the_wheels_of_cuda_13_keep_their_dlls_one_folder_down(doctor, venv):
    site = venv / "Lib/site-packages"
    record(site, "nvidia-cuda-runtime", build_pe(site / "nvidia/cu13/bin/x86_64/cudart64_13.dll"))
    record(site, "ops", build_pe(site / "ops/_C.pyd", [module("sm_86")], needs=["cudart64_12.dll"]))
    missing = finding(doctor.report("inspect", venv, *AMPERE), "missing-library")
    assert missing["details"] == ["ops is built for CUDA 12, and the libraries here are of CUDA 13."]
