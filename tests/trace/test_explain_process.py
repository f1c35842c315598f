import contextlib
import mmap
import os
import subprocess
import sys

import pytest

from support.binaries import build, build_cublas, old_modules
from wslgpu_doctor.cuda.library_names import short_name
from wslgpu_doctor.driver.gpus import GpuFacts
from wslgpu_doctor.model import Gpu
from wslgpu_doctor.system.linux.mappings import resident_kilobytes
from wslgpu_doctor.trace import stacks
from wslgpu_doctor.trace.watch import explain_process

COMPILING = "import ctypes, sys\nblas = ctypes.CDLL(sys.argv[1])\nprint(flush=True)\n"
CREATE = "blas.cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))\n"
GPUS = GpuFacts((Gpu(capability="8.6"),), None)
SERVER = "import socket\nserver = socket.create_server(('127.0.0.1', 0))\n"


@pytest.fixture
def cublas(tmp_path):
    return build_cublas(tmp_path / "libcublas.so.10.2.1", old_modules(200))


@pytest.fixture
def stalled(tmp_path, stand_in_driver):
    """Explains a program that prints one line and then stalls."""

    def explain(*command, **variables):
        cache = tmp_path / "cache"
        environ = {"LD_LIBRARY_PATH": stand_in_driver, "CUDA_CACHE_PATH": cache, "STAND_IN_RATE": "1", **variables}
        with subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                return explain_process(process.pid, {"CUDA_CACHE_PATH": str(cache)} | variables, GPUS)
            finally:
                process.kill()

    return explain


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "train.py").write_text(text)
        return sys.executable, tmp_path / "train.py"

    return write


@pytest.mark.slow
def test_a_stack_in_the_compiler_names_the_library_and_the_line(stalled, script, cublas):
    stall = stalled(*script(COMPILING + CREATE), cublas)
    assert (stall.cause, stall.confidence) == ("ptx-jit", "certain")
    assert (stall.library, stall.location, stall.seconds) == ("libcublas.so.10", "train.py:4", None)


@pytest.mark.slow
def test_a_c_program_is_explained_by_the_growing_cache(stalled, tmp_path, cublas):
    source = 'int main() { void *handle; write(1, "\\n", 1); return cublasCreate_v2(&handle); }'
    program = build(
        tmp_path / "darknet",
        source="int write(), cublasCreate_v2();" + source,
        needs=[cublas],
        rpath=tmp_path,
        program=True,
    )
    stall = stalled(program)
    assert (stall.cause, stall.confidence, stall.library) == ("ptx-jit", "likely", "libcublas.so.10")


def test_a_thread_that_python_did_not_start_is_explained_too(stalled, script, cublas):
    on_a_thread = (
        "libc, thread, handle = ctypes.CDLL(None), ctypes.c_ulong(), ctypes.c_void_p()\n"
        "libc.pthread_create(ctypes.byref(thread), None, blas.cublasCreate_v2, ctypes.byref(handle))\n"
        "libc.pthread_join(thread, None)\n"
    )
    stall = stalled(*script(COMPILING + on_a_thread), cublas)
    assert (stall.cause, stall.confidence, stall.location) == ("ptx-jit", "likely", "train.py:6")


@pytest.mark.slow
def test_without_a_stack_the_library_that_is_being_read_is_the_one_blamed(stalled, tmp_path, cublas):
    source = """
    #include <dlfcn.h>
    const volatile char modules[64 << 20] __attribute__((section(".modules"))) = {1};
    void load_all(void) {
        void (*compile)(double) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "stand_in_compile");
        for (int offset = 0; offset < sizeof modules; offset += 1 << 20) compile(0.1 * (modules[offset] + 1));
    }
    """
    read = build(tmp_path / "libother_cublas.so", old_modules(), source=source)
    main = 'int write(), load_all(); int main() { write(1, "\\n", 1); load_all(); }'
    stall = stalled(
        build(tmp_path / "darknet", source=main, needs=[cublas, read], rpath=tmp_path, program=True),
        CUDA_CACHE_DISABLE="1",
    )
    assert (stall.cause, stall.confidence, stall.library) == ("ptx-jit", "possible", "libother_cublas.so")
    assert "likeliest of 2" in stall.reason


@pytest.mark.slow
def test_a_mapped_compiler_proves_nothing(stalled, script, cublas):
    stall = stalled(*script(COMPILING + "ctypes.CDLL('libcuda.so.1')\nwhile True: pass\n"), cublas)
    assert (stall.cause, stall.location) == ("user-code", "train.py:5")


@pytest.mark.slow
def test_a_busy_driver_is_not_a_compiling_one(stalled, script, cublas):
    stall = stalled(*script(COMPILING + CREATE), cublas, STAND_IN_FAULT="cuInit:spin=60")
    assert stall.cause == "driver-call"
    assert "GPU driver" in stall.reason


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("code", "cause", "reason"),
    [
        ("input()", "waiting-for-input", "standard input"),
        ("import time; time.sleep(60)", "blocked", "sleeping"),
        ("import threading; threading.Event().wait()", "blocked", "lock"),
        (
            "import urllib.request as r; r.urlopen('http://%s:%d' % server.getsockname())",
            "silent-peer",
            "no answer yet",
        ),
        ("socket.create_connection(server.getsockname()).recv(1)", "silent-peer", "nothing arrived"),
        ("import sys; sys.path.insert(0, sys.path[0] + '/site-packages'); import heavy", "import", "import"),
    ],
)
def test_innocent_causes_are_told_apart(stalled, script, tmp_path, code, cause, reason):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/heavy.py").write_text("while True: pass")
    stall = stalled(*script(f"{SERVER}import urllib.request; print(flush=True)\n{code}\n"))
    assert (stall.cause, stall.location) == (cause, "train.py:4")
    assert reason in stall.reason


@pytest.mark.slow
def test_a_slow_import_of_the_users_own_module_names_its_line(stalled, script, tmp_path):
    (tmp_path / "prepare.py").write_text("print(flush=True)\nwhile True: pass")
    stall = stalled(*script("import prepare"))
    assert (stall.cause, stall.location) == ("import", "prepare.py:2")


def test_a_process_that_has_ended_is_unknown():
    with subprocess.Popen(["true"]) as process:
        pass
    assert explain_process(process.pid, {}, GPUS).cause == "unknown"


def test_py_spy_is_found_off_path(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert subprocess.check_output([stacks.find_py_spy.__wrapped__(), "--version"]).startswith(b"py-spy")


def test_py_spy_is_found_in_a_pip_target_folder(monkeypatch, tmp_path):
    record = tmp_path / "py_spy-0.4.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: py-spy\nVersion: 0.4.0\n")
    (record / "RECORD").write_text("../../bin/py-spy,,\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/py-spy").touch(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    assert stacks.find_py_spy.__wrapped__() == str(tmp_path / "bin/py-spy")


def test_reading_a_mapped_file_shows_in_its_resident_size(tmp_path):

    path = tmp_path / "lib with space.so"
    path.write_bytes(bytes(8 << 20))
    with path.open("rb") as file, contextlib.closing(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)) as view:
        assert resident_kilobytes(os.getpid())[str(path)] == 0
        view.read()
        assert resident_kilobytes(os.getpid())[str(path)] == 8 << 10


def test_a_library_is_known_by_its_major_version():
    assert short_name("/x/libcublas.so.10.2.1.243") == "libcublas.so.10"
    assert short_name("/x/_pywrap.so") == "_pywrap.so"
