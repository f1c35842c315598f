import io
import random
import struct
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.binaries import build, build_pe, module, old_modules, patched
from support.caps import cap_memory, capped, files_up_to
from support.doctor import finding, problems
from support.environments import pack, real_wheel, write
from wslgpu_doctor import api
from wslgpu_doctor.binaries.binary import Unsupported
from wslgpu_doctor.binaries.wheel import Member

AMPERE = ("--gpu", "RTX 3090")
CAPPED = {"preexec_fn": cap_memory, "timeout": 120}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    files = build(folder / "libold.so", old_modules(3)), build_pe(folder / "old.dll", old_modules(2))
    return pack(folder / "kernels-1.0-py3-none-any.whl", *files, build(folder / "libplain.so"))


def test_a_wheel_is_read_with_nothing_written(doctor, sound):
    report = doctor.report("inspect", sound, *AMPERE, **files_up_to(0))
    assert {each["path"].rpartition(sound.name)[2]: each["ptx_bytes"] for each in report["libraries"]} == {
        "/kernels/libold.so": 600_000,
        "/kernels/old.dll": 400_000,
    }
    assert finding(report, "ptx-jit")["title"].startswith("kernels 1.0 has no machine code")
    assert "warm" not in str(report["findings"])


@given(st.lists(st.tuples(st.integers(0, 9 << 20), st.integers(0, 600_000)), max_size=10))
@settings(max_examples=30)
def test_a_member_reads_as_the_file_does(reads):
    content = random.Random(0).randbytes(1021) * 8000
    member = Member(Path("member"), io.BytesIO(content), len(content))
    for offset, size in reads:
        member.seek(offset)
        assert member.read(size) == content[offset : offset + size]


def test_going_to_and_fro_between_two_places_unpacks_each_once():
    """pyelftools does so between a table and its names, which lie far apart in cuDNN."""
    member = Member(Path("member"), io.BytesIO(bytes(40 << 20)), 40 << 20)
    for offset in (39 << 20, 1 << 20) * 20:
        member.seek(offset)
        assert member.read(8) == bytes(8)


def test_a_layout_that_needs_pass_after_pass_is_given_up():
    member = Member(Path("member"), io.BytesIO(bytes(200 << 20)), 200 << 20)
    with pytest.raises(Unsupported, match="unpack the wheel"):
        for megabyte in range(199, 0, -8):
            member.seek(megabyte << 20)
            member.read(8)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.data())
@capped()
def test_damage_is_refused_or_changes_no_verdict(sound, data):
    content = sound.read_bytes()
    places = st.one_of(st.integers(0, len(content) - 1), st.integers(len(content) - 400, len(content) - 1))
    patches = data.draw(st.lists(st.tuples(places, st.binary(min_size=1, max_size=4)), min_size=1, max_size=3))
    damaged = sound.with_name("damaged.whl")
    damaged.write_bytes(patched(content, patches))
    try:
        report = api.inspect([damaged], compute_capability="8.6")
    except api.DoctorError as error:
        assert str(error).startswith(str(damaged))
    else:
        assert {library.ptx_bytes for library in report.libraries} <= {600_000, 400_000}


def test_a_wrong_checksum_is_a_refusal(doctor, tmp_path):
    library = build_pe(tmp_path / "new.dll", [module("sm_86")], rdata=bytes(1 << 20) + b"sound")
    wheel = pack(tmp_path / "new.whl", library, method=zipfile.ZIP_STORED)
    wheel.write_bytes(wheel.read_bytes().replace(b"sound", b"wrong"))
    assert "download the wheel again" in doctor.refusal("inspect", wheel, *AMPERE)


@pytest.mark.slow
def test_what_is_no_sound_wheel_is_refused(doctor, sound, tmp_path):
    (tmp_path / "cut.whl").write_bytes(sound.read_bytes()[:-100])
    assert "damaged or cut off" in doctor.refusal("inspect", "cut.whl")
    pack(tmp_path / "lzma.whl", method=zipfile.ZIP_LZMA)
    assert "unusual way" in doctor.refusal("inspect", "lzma.whl")
    zipfile.ZipFile(tmp_path / "bare.whl", "w").close()
    assert "no METADATA" in doctor.refusal("inspect", "bare.whl")
    assert "does not exist" in doctor.refusal("inspect", "absent.whl")


def test_a_wheel_past_the_limits_is_refused_unread(doctor, tmp_path):
    wheel = pack(tmp_path / "large.whl", *(write(tmp_path / f"lib{number}.so", "x") for number in range(3)))
    content = bytearray(wheel.read_bytes())
    for number in range(3):
        struct.pack_into("<I", content, content.rindex(b"kernels/lib%d.so" % number) - 22, 3 << 30)
    wheel.write_bytes(content)
    assert "9 GiB of binaries, and 8 GiB is the most" in doctor.refusal("inspect", wheel, **CAPPED)
    with zipfile.ZipFile(tmp_path / "many.whl", "w") as archive:
        for number in range(220):
            archive.writestr(f"{number:060000}", "")
    assert "list of files of over 12 MiB" in doctor.refusal("inspect", "many.whl", **CAPPED)


@pytest.mark.slow
def test_endless_modules_are_skipped_within_the_cap(doctor, tmp_path):
    wheel = pack(tmp_path / "endless.whl", build_pe(tmp_path / "endless.dll", [module() * 3_000_000]))
    report = doctor.report("inspect", wheel, *AMPERE, **CAPPED)
    assert ([each["skipped"] for each in report["unreadable"]], report["fine"]) == ([True], False)


def test_a_folder_of_wheels_and_dlls_is_read_and_names_what_was_skipped(doctor, tmp_path):
    folder = tmp_path / "downloads"
    build_pe(folder / "NEW.DLL", [module("sm_86")])
    pack(folder / "new-1.0-py3-none-any.whl", build(tmp_path / "libnew.so", [module("sm_80")]), name="new")
    assert doctor("inspect", folder, *AMPERE).stdout.startswith("Ready")
    write(folder / "flash_attn-2.8.3.tar.gz")
    screen = doctor("inspect", folder, *AMPERE).stdout
    assert "Ready" not in screen
    assert all(words in screen for words in ("new 1.0", "NEW.DLL", "1 file skipped", "flash_attn-2.8.3.tar.gz"))
    write(folder / "cut-1.0-py3-none-any.whl", "PK")
    assert "1 file skipped, 1 file unreadable" in doctor("inspect", folder, *AMPERE).stdout


def test_two_wheels_of_one_package_are_judged_apart(doctor, tmp_path):
    pack(tmp_path / "a.whl", build(tmp_path / "a/libk.so", [module("sm_70")]))
    pack(tmp_path / "b.whl", build(tmp_path / "b/libk.so", [module("sm_86")]))
    report = doctor.report("inspect", "b.whl", "a.whl", *AMPERE)
    verdicts = [(Path(each["wheel"]).name, each["verdict"]) for each in report["packages"]]
    assert verdicts == [("a.whl", "cannot-run"), ("b.whl", "native")]


def test_what_cannot_be_loaded_here_is_sent_to_inspect(gpu_doctor, sound):
    assert "use `inspect`" in gpu_doctor.refusal("warm", "--library", sound)
    assert "use `inspect`" in gpu_doctor.refusal("diagnose", "--library", sound.with_name("old.dll"))


@pytest.mark.slow
@pytest.mark.parametrize("system", ["manylinux", "win_amd64"])
def test_bitsandbytes_has_alternatives_of_which_three_are_native(doctor, system):
    report = doctor.report("inspect", real_wheel(f"bitsandbytes-0.50.2-*{system}*.whl"), "--gpu", "RTX 5090")
    assert sorted(each["verdict"] for each in report["libraries"]) == ["jit"] * 4 + ["native"] * 3
    assert (problems(report), report["fine"]) == ([], True)


@pytest.mark.slow
def test_a_real_wheel_that_does_not_fit_names_the_release_that_does(doctor):
    report = doctor.report("inspect", real_wheel("onnxruntime_gpu-1.32.0-*manylinux*.whl"), "--gpu", "GTX 1080")
    (cure,) = finding(report, "no-kernel-image")["remedies"]
    assert cure["commands"] == ["python -m pip install 'onnxruntime-gpu[cuda,cudnn]==1.26.0' 'nvidia-cudnn-cu12<9.11'"]


@pytest.mark.slow
def test_torchao_has_only_extra_kernels(doctor):
    assert doctor.report("inspect", real_wheel("torchao-0.18.0-*.whl"), *AMPERE)["fine"]
