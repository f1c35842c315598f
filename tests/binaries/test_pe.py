import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.binaries import build_pe, module, old_modules, patched
from support.caps import cap_memory, capped
from support.environments import real_wheel
from wslgpu_doctor.binaries.binary import BinaryError
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.binaries.gpu_code import describe, read_gpu_code


def read_library(path, capability="8.6"):
    return describe(read_gpu_code(read_binary(path), with_generated=True), capability)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("pe") / "sound.dll"
    return build_pe(path, old_modules(3), needs=["KERNEL32.dll", "cudart64_101.dll"], rdata=module("compute_80"))


def test_a_dll_gives_its_code_and_its_imports(sound):
    binary, library = read_binary(sound), read_library(sound)
    assert (binary.needed, binary.is_program) == (("KERNEL32.dll", "cudart64_101.dll"), False)
    assert (library.verdict, library.ptx_bytes, library.generated_jit_modules) == ("jit", 600_000, 1)


def test_device_linked_code_is_found(tmp_path):
    path = build_pe(tmp_path / "linked.dll", [module("sm_75")], relocatable=old_modules(2))
    assert (read_library(path).verdict, read_library(path).linked_ptx_bytes) == ("jit", 400_000)


@given(st.data())
@capped()
def test_a_cut_anywhere_is_refused(sound, data):
    content = sound.read_bytes()
    cut = sound.with_name("cut.dll")
    cut.write_bytes(content[: data.draw(st.integers(2, len(content) - 1))])
    with pytest.raises(BinaryError, match="cut off"):
        read_library(cut)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(2, 1400), st.binary(min_size=1, max_size=8)), min_size=1, max_size=4))
@capped()
def test_damage_gives_a_verdict_or_a_message(sound, patches):
    damaged = sound.with_name("damaged.dll")
    damaged.write_bytes(patched(sound.read_bytes(), patches))
    try:
        library = read_library(damaged)
    except BinaryError as error:
        assert str(error).startswith(str(damaged))
    else:
        assert library is None or library.jit_modules + library.native_modules + library.unusable_modules <= 4


def test_huge_claims_take_neither_time_nor_memory(doctor, sound, tmp_path):
    content = sound.read_bytes()
    for place in range(60, 520, 2):
        (tmp_path / f"{place}.dll").write_bytes(content[:place] + b"\xff\xff\xff\x7f" + content[place + 4 :])
    report = doctor.report("inspect", ".", "--gpu", "RTX 3090", preexec_fn=cap_memory, timeout=120)
    assert report["unreadable"] and report["libraries"]


@pytest.mark.slow
def test_real_dlls_have_the_counts_that_cuobjdump_gives(doctor):
    report = doctor.report("inspect", real_wheel("cupy_cuda101-7.8.0-*win_amd64.whl"), "--gpu", "RTX 3090")
    cudnn = next(each for each in report["libraries"] if each["name"] == "cudnn64_7.dll")
    assert (cudnn["machine_code_entries"], cudnn["ptx_entries"]) == (1709, 222)
    assert cudnn["jit_modules"] + cudnn["unusable_modules"] == 326
    assert (cudnn["verdict"], round(cudnn["ptx_bytes"] / 1e6, 1)) == ("jit", 574.3)
