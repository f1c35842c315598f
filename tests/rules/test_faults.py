"""The rules that every source shares, on the facts of a machine."""

import subprocess

import pytest

from wslgpu_doctor.model import (
    Container,
    Dependency,
    Driver,
    Evidence,
    FileFacts,
    Framework,
    Gpu,
    Host,
    Library,
    Signal,
    Stall,
)
from wslgpu_doctor.plumbing.units import GIB, MIB
from wslgpu_doctor.rules.common import DRIVER_FAULTS
from wslgpu_doctor.verdict import judge

TORCH = Framework(name="torch", version="2.4.1", has_cuda=True, cuda_version="12.4", cudnn_version="9.1.0")
DOCKER = Host(platform="linux", container=Container(shm_bytes=GIB))


def findings(source="diagnose", **facts):
    return {finding.code: finding for finding in judge(Evidence(source=source, **facts)).findings}


def problems(**facts):
    return [code for code, finding in findings(**facts).items() if finding.severity != "info"]


def signals(*kinds):
    return tuple(Signal(kind=kind) for kind in kinds)


def commands(finding):
    return [command for remedy in finding.remedies for command in remedy.commands]


def shell(command, variable, **environ):
    script = f'{command}; printf %s "${variable}"'
    return subprocess.run(
        ["/bin/sh", "-c", script], env={"PATH": "/usr/bin:/bin", **environ}, capture_output=True, text=True
    ).stdout


def test_only_the_deepest_driver_fault_is_reported():
    assert problems(signals=signals("no-device", "gpu-not-used", "no-driver")) == ["no-driver"]
    assert problems(signals=signals("no-device", "driver-mismatch")) == ["driver-mismatch"]
    assert problems(signals=signals("gpu-not-used")) == ["gpu-not-used"]


@pytest.mark.parametrize(
    ("host", "command"),
    [
        (Host(platform="wsl1"), "wsl --set-version"),
        (Host(platform="wsl2"), "wsl --shutdown"),
        (Host(platform="linux", distribution="Ubuntu 24.04"), "ubuntu-drivers"),
        (DOCKER, "--gpus all"),
    ],
)
def test_the_driver_is_installed_where_it_lives(host, command):
    assert command in " ".join(commands(findings(host=host, signals=signals("no-driver"))["no-driver"]))


@pytest.mark.parametrize("kind", [kind for kind in DRIVER_FAULTS if kind != "stub-driver"])
@pytest.mark.parametrize("platform", ["windows", "wsl2"])
def test_no_linux_driver_is_advised_on_windows_or_wsl(kind, platform):
    finding = findings("analyze", host=Host(platform=platform), signals=signals(kind))[kind]
    assert finding.remedies
    assert not any("sudo" in command for command in commands(finding))


def test_the_stub_cure_keeps_the_rest_of_the_path():
    path = "/opt/my lib:/usr/local/cuda/lib64/stubs:/usr/local/cuda/lib64"
    (command,) = commands(findings(signals=signals("stub-driver"), variables={"LD_LIBRARY_PATH": path})["stub-driver"])
    assert shell(command, "LD_LIBRARY_PATH", LD_LIBRARY_PATH=path) == "/opt/my lib:/usr/local/cuda/lib64"


def test_why_there_is_no_device():
    hidden = findings(signals=signals("no-device"), variables={"CUDA_VISIBLE_DEVICES": ""})["no-device"]
    assert commands(hidden) == ["unset CUDA_VISIBLE_DEVICES"]
    assert "started without a GPU" in findings(signals=signals("no-device"), host=DOCKER)["no-device"].title


@pytest.mark.parametrize(("ceiling", "expected"), [("11.8", ["driver-too-old"]), ("12.0", [])])
def test_only_a_later_major_release_needs_a_later_driver(ceiling, expected):
    assert problems(frameworks=(TORCH,), driver=Driver(cuda_ceiling=ceiling)) == expected


def test_a_library_that_is_installed_out_of_the_loaders_sight():
    absent = Dependency(name="libcudnn.so.8", needed_by="x", path=None, elsewhere=("/my $env/lib/libcudnn.so.8",))
    optional = Dependency(name="libnvinfer.so.8", needed_by="x", path=None, required=False)
    finding = findings("inspect", dependencies=(absent, optional))["missing-library"]
    assert finding.title == "The program cannot load libcudnn.so.8."
    assert shell(commands(finding)[0], "LD_LIBRARY_PATH", LD_LIBRARY_PATH="/a") == "/my $env/lib:/a"


@pytest.mark.parametrize(("version", "expected"), [("9.0.0", ["cudnn-mismatch"]), ("9.10.2", []), ("9", [])])
def test_cudnn_may_be_newer_and_not_older(version, expected):
    cudnn = Dependency(name="libcudnn.so.9", needed_by="torch", path="/lib/libcudnn.so.9", version=version)
    assert problems(frameworks=(TORCH,), dependencies=(cudnn,)) == expected


def test_a_cpu_build_is_a_fault_unless_another_framework_has_cuda():
    cpu = Framework(name="tensorflow", has_cuda=False)
    assert problems(frameworks=(cpu,)) == ["cpu-only-build"]
    assert findings(frameworks=(cpu, TORCH))["cpu-only-build"].severity == "info"


@pytest.mark.parametrize(
    ("name", "use", "expected"),
    [
        ("libtorch_cuda.so", "start", ["no-kernel-image"]),
        ("libcudnn_ops.so.9", "if-used", ["no-kernel-image"]),
        ("libcusparseLt.so.0", "if-used", []),
        ("libcudnn_ops.so.9", "optional", []),
    ],
)
def test_only_a_needed_library_can_lack_a_kernel_image(name, use, expected):
    library = Library(path=f"/lib/{name}", name=name, verdict="cannot-run", use=use, architectures=("sm_70",))
    assert problems(libraries=(library,), compute_capability="12.0") == expected


def test_the_nvrtc_cure_adds_the_unversioned_name(tmp_path):
    (tmp_path / "my env/lib").mkdir(parents=True)
    (tmp_path / "my env/lib/libnvrtc.so.11.2").write_text("nvrtc")
    missing = (Signal(kind="missing-library", subject="libnvrtc.so"),)
    (command,) = commands(findings("analyze", signals=missing)["missing-library"])
    shell(command, "PATH", VIRTUAL_ENV=f"{tmp_path}/my env")
    assert (tmp_path / "my env/lib/libnvrtc.so").read_text() == "nvrtc"


def test_a_wrong_result():
    assert "cublas test" in findings(signals=(Signal(kind="wrong-result", group="cublas"),))["wrong-result"].title


def test_the_libdevice_cure_finds_the_file(tmp_path):
    (tmp_path / "my env/nvvm/libdevice").mkdir(parents=True)
    (tmp_path / "my env/nvvm/libdevice/libdevice.10.bc").touch()
    command = commands(findings(signals=signals("libdevice-missing"))["libdevice-missing"])[-1]
    assert (
        shell(command, "XLA_FLAGS", CONDA_PREFIX=f"{tmp_path}/my env") == f"--xla_gpu_cuda_data_dir={tmp_path}/my env"
    )


@pytest.mark.parametrize(
    ("free", "visible", "expected"), [(300 * MIB, True, ["gpu-memory"]), (300 * MIB, False, []), (3 * GIB, True, [])]
)
def test_a_nearly_full_gpu(free, visible, expected):
    assert problems(gpus=(Gpu(memory_total=24 * GIB, memory_free=free, visible=visible),)) == expected


def test_small_shared_memory_matters_to_pytorch():
    host = Host(platform="linux", container=Container(shm_bytes=64 * MIB))
    assert findings(host=host)["shm-too-small"].severity == "info"
    assert findings(host=host, frameworks=(TORCH,))["shm-too-small"].severity == "warning"
    assert "shm-too-small" not in findings(host=DOCKER, frameworks=(TORCH,))


def test_numa_is_cleared_from_the_machines_facts():
    assert findings(gpus=(Gpu(numa_node="-1"),), frameworks=(Framework(name="tensorflow"),))["numa-harmless"].cleared
    assert "numa-harmless" not in findings(gpus=(Gpu(numa_node="-1"),), frameworks=(TORCH,))
    assert "numa-harmless" not in findings(gpus=(Gpu(numa_node="0"),))


def test_stalls_are_summed_by_cause():
    waits = [("torch-compile", 40), ("torch-compile", 20), ("disk", 12), ("user-code", 90)]
    found = findings("trace", stalls=tuple(Stall(cause=cause, seconds=seconds) for cause, seconds in waits))
    assert (found["torch-compile"].severity, found["torch-compile"].seconds) == ("warning", 60)
    assert found["time-elsewhere"].title.endswith(
        "90 s went to the program's own work and 12 s went to reading from disk."
    )


def test_an_error_with_a_cause_of_its_own_is_not_put_down_to_the_choice_of_gpu():
    error = (Signal(kind="no-device", details={"code": "802"}),)
    found = findings(signals=error, variables={"CUDA_VISIBLE_DEVICES": "1"})["no-device"]
    assert found == findings(signals=error)["no-device"]


@pytest.mark.parametrize("place", ["local", "network"])
def test_a_slow_start_on_windows_gets_no_linux_command(place):
    stalls = tuple(
        Stall(cause=cause, seconds=90, confidence="certain", subject=subject)
        for cause, subject in (("import", "torch"), ("weight-loading", r"N:\models\a.gguf"))
    )
    found = findings(
        "trace",
        host=Host(platform="windows", shell="cmd"),
        stalls=stalls,
        files=(FileFacts(path=r"N:\models\a.gguf", place=place),),
    )
    assert commands(found["slow-import"]) == ['python -X importtime -c "import torch"']
    assert (commands(found["weight-loading"]), "models" in found["weight-loading"].title) == ([], False)
