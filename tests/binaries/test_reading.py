import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.binaries import build, module, old_modules, patched
from wslgpu_doctor.binaries.binary import BinaryError
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.binaries.gpu_code import describe, read_gpu_code


def read_library(path, capability):
    return describe(read_gpu_code(read_binary(path)), capability)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return build(tmp_path_factory.mktemp("sound") / "libold.so.1", old_modules(3, 400_000), rpath="$ORIGIN")


def test_a_library_is_described(sound):
    library = read_library(sound, "8.6")
    assert (library.name, library.verdict, library.ptx_bytes) == ("libold.so.1", "jit", 1_200_000)
    assert (library.machine_code_entries, library.ptx_entries, library.jit_modules) == (6, 3, 3)
    assert library.architectures == ("sm_70", "sm_75", "compute_70")
    assert (library.cuda_version, library.lazy) == ("10.1", False)
    assert library.verdict_by_capability["7.5"] == "native"


@pytest.mark.parametrize(
    ("version", "cuda", "lazy"), [((7, 6), "11.6", False), ((7, 7), "11.7", True), ((8, 7), "12.8", True)]
)
def test_the_ptx_version_tells_the_cuda_release(tmp_path, version, cuda, lazy):
    library = read_library(build(tmp_path / "lib.so", [module("compute_70", ptx_version=version)]), "8.6")
    assert (library.cuda_version, library.lazy) == (cuda, lazy)


def test_padding_between_modules_is_skipped(tmp_path):
    path = build(tmp_path / "lib.so", [module("sm_86"), bytes(1000), module("sm_86"), bytes(8)])
    assert read_library(path, "8.6").native_modules == 2


def test_generated_kernels_are_listed_apart_and_leave_the_verdict_alone(tmp_path):
    kernel = module("compute_80", ptx_bytes=5_000_000)
    path = build(tmp_path / "lib.so", [module("sm_90")], rodata=b"abc" + kernel[:8] + b"\xff" * 9 + kernel + kernel)
    library = describe(read_gpu_code(read_binary(path), with_generated=True), "9.0")
    assert (library.verdict, library.ptx_bytes) == ("native", 0)
    assert (library.generated_jit_modules, library.generated_ptx_bytes) == (2, 10_000_000)


def test_the_placeholder_in_cufft_is_not_judged(tmp_path):
    assert read_library(build(tmp_path / "libcufft.so.12", [module("sm_75")]), "9.0") is None


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_what_nvcc_really_writes(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(int *x) { *x = 1; }")
    targets = ["-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90a,code=sm_90a"]
    subprocess.run(["nvcc", *targets, "-Xcompiler=-fPIC", "-c", "k.cu"], cwd=tmp_path, check=True)
    library = read_library(tmp_path / "k.o", "12.0")
    assert library.architectures == ("sm_80", "sm_90a", "compute_80")
    assert (library.verdict, library.verdict_by_capability["9.0"]) == ("jit", "native")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"hello", "not an ELF"),
        (b"MZ\x90\0", "Windows"),
        (b"#!/bin/sh\n", "script"),
        (b"PK\3\4", "wheel"),
        (b"\x7fELF\2\1", "corrupt or cut off"),
    ],
)
def test_other_files_are_named_for_what_they_are(doctor, tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    assert message in doctor.refusal("inspect", "file")


def test_a_pipe_is_refused_rather_than_waited_on(doctor, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in doctor.refusal("inspect", "pipe")


@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
def test_a_cut_off_library_says_so(sound, tmp_path, share):
    data = sound.read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(BinaryError, match="cut off"):
        read_library(tmp_path / "cut", "8.6")


def test_corrupt_gpu_code_says_so(tmp_path):
    with pytest.raises(BinaryError, match="corrupt GPU code"):
        read_library(build(tmp_path / "lib.so", [module("sm_86"), b"garbage!" * 4]), "8.6")


@pytest.mark.slow
@settings(max_examples=400)
@given(st.data())
def test_damage_gives_a_verdict_or_a_message(sound, data):
    content = sound.read_bytes()
    fatbin = read_binary(sound).sections[".nv_fatbin"][:2]
    places = st.one_of(st.integers(4, 63), st.integers(*fatbin), st.integers(len(content) - 2200, len(content) - 9))
    patches = data.draw(st.lists(st.tuples(places, st.binary(min_size=1, max_size=8)), min_size=1, max_size=4))
    damaged = sound.with_name("damaged")
    damaged.write_bytes(patched(content, patches))
    try:
        library = describe(read_gpu_code(read_binary(damaged), with_generated=True), "8.6")
    except BinaryError as error:
        assert str(error).startswith(str(damaged))
    else:
        assert library is None or library.jit_modules + library.native_modules + library.unusable_modules <= 3
