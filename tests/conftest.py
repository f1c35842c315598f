import gc
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.binaries import build_driver
from support.doctor import REPOSITORY, Doctor

# They run on Windows Python, by their own settings. tests/windows starts them under Wine.
collect_ignore = ["on_windows"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "sampled(*values): only the cases with one of these values, or else the first case, are quick"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Turns `sampled` into `slow`, before -m chooses the tests."""
    seen = set()
    for item in items:
        if (mark := item.get_closest_marker("sampled")) and not item.get_closest_marker("slow"):
            named = any(value in mark.args for value in item.callspec.params.values())
            if not named and (mark.args or item.function in seen):
                item.add_marker("slow")
            seen.add(item.function)
    # pefile collects garbage after each damaged file, which would go through every collected test.
    gc.freeze()


@pytest.fixture(autouse=True)
def default_signals():
    """A background job, nohup and xdist's workers ignore these, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "home"
    folder.mkdir()
    return folder


@pytest.fixture
def scratch(tmp_path):
    """The tool's TMPDIR."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    return folder


@pytest.fixture
def doctor(tmp_path, home, scratch):
    """The command, with a home of its own and no GPU. The python on its PATH has no framework."""
    environ = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "HOME": home,
        "TMPDIR": scratch,
        "LANG": "C.UTF-8",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return Doctor(environ, tmp_path)


@pytest.fixture(scope="session")
def stand_in_driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def gpu_doctor(doctor, stand_in_driver):
    """The same with a stand-in GPU of capability 8.6."""
    return Doctor(doctor.environment({"LD_LIBRARY_PATH": stand_in_driver, "CUDA_VISIBLE_DEVICES": None}), doctor.folder)


def _python_of(name, builder):
    python = REPOSITORY / ".envs" / name / "bin" / "python"
    if not python.exists():
        pytest.skip(f"needs the environment .envs/{name}, which {builder} builds")
    return python


@pytest.fixture(scope="session")
def tensorflow_python():
    return _python_of("tensorflow", "tests/run")


@pytest.fixture(scope="session")
def torch_python():
    """PyTorch with Lightning."""
    return _python_of("torch", "tests/run")


@pytest.fixture(scope="session")
def jax_python():
    return _python_of("jax", "tests/run")


@pytest.fixture(scope="session")
def legacy_python():
    """Python 3.7, CUDA 10.1, cuDNN 7.6 and TensorFlow 2.2.3."""
    return _python_of("legacy", ".ci/run (with micromamba)")


@pytest.fixture(scope="session")
def newest_python():
    """The newest release of Python, with no packages."""
    return _python_of("newest", ".ci/run (with micromamba)")


@pytest.fixture(scope="session")
def unlinkable_python():
    """The files of TensorFlow 2.3.4, whose device-linked code has no PTX. It cannot be imported."""
    return _python_of("tensorflow-2.3", ".ci/run (with micromamba)")
