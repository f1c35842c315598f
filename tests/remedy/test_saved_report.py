"""`fix --from` and `fix --cache-dir`."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.caps import capped
from support.environments import make_venv, write
from support.fixing import FOUR_GIB, said, seen_by, shell_path, snapshot
from wslgpu_doctor import api
from wslgpu_doctor.loading import to_report
from wslgpu_doctor.model import Evidence, FileFacts, Framework, Library, Program, Stall, WorkCache
from wslgpu_doctor.remedy.proposal import settings_of
from wslgpu_doctor.remedy.saved_report import propose_from
from wslgpu_doctor.verdict import judge


@pytest.fixture
def site(tmp_path, doctor):
    """The packages of the python on PATH. Only their folders are looked at."""
    site = make_venv(tmp_path / "env")
    doctor.environ |= {"PATH": f"{tmp_path}/env/bin:{os.defpath}", "SHELL": shell_path("bash")}
    for name in ("jax", "triton", "torch"):
        (site / name).mkdir()
        (site / name / "__init__.py").touch()
    return site


def with_tensorflow(site, version):
    for name in ("tensorflow/__init__.py", f"tensorflow-{version}.dist-info/METADATA"):
        (site / name).parent.mkdir()
        (site / name).write_text(f"Name: tensorflow\nVersion: {version}\n" * name.endswith("A"))


def traced(*stalls, **facts):
    program = Program(command=("python",), exit_status=0, seconds=99, start_seconds=99)
    return json.loads(api.render(judge(Evidence(source="trace", program=program, stalls=stalls, **facts)), "json"))


JAX = Stall(cause="xla-compile", subject="JAX", seconds=30)


def fix_from(doctor, report, *options, **settings):
    (doctor.folder / "report.json").write_text(json.dumps(report))
    return said(doctor("fix", "--from", "report.json", "--yes", *options, **settings))


def test_only_the_causes_in_the_report_are_cured(doctor, site, home):
    fix_from(doctor, traced(JAX))
    assert seen_by(doctor, "bash", "-i", "JAX_COMPILATION_CACHE_DIR") == f"{home}/.cache/jax"
    assert "TRITON" not in (home / ".bashrc").read_text()


def test_a_dry_run_makes_no_folder(doctor, site, home):
    assert "+export JAX_COMPILATION_CACHE_DIR" in fix_from(doctor, traced(JAX), "--dry-run")
    assert list(home.iterdir()) == []


def test_nothing_that_a_report_names_is_run_written_or_deleted(doctor, site, home, tmp_path):
    precious, program = tmp_path / "thesis.txt", tmp_path / "elsewhere/python"
    precious.write_text("years of work")
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    (program.parent / "module.py").touch()
    wanted = {"LD_PRELOAD": "/x.so", "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "theirs")}
    report = traced(
        JAX,
        Stall(cause="lock-wait", subject=str(precious), seconds=30),
        Stall(cause="no-bytecode", seconds=30),
        files=(FileFacts(path=str(precious), holder=""),),
        caches=(
            WorkCache(name="jax", state="off", wanted=wanted),
            WorkCache(name="bytecode", state="off", folders=(str(program.parent),)),
        ),
    )
    report["python"] = {
        "path": str(program),
        "version": "3.11.0",
        "prefix": "/gone",
        "kind": "venv",
        "installer": "pip",
    }
    before = snapshot(tmp_path)
    screen = fix_from(doctor, report, "--allow", "lock-wait", env={"PYTHONDONTWRITEBYTECODE": "1"})
    changed = {name for name, _ in snapshot(tmp_path).items() ^ before.items() if "-packages/" not in name}
    assert changed == {"report.json", "home/.bashrc", "home/.profile", "home/.local/state/wslgpu-doctor/fix.json"}
    assert ("LD_PRELOAD" in screen, "theirs" in screen) == (False, False)


@pytest.mark.slow
def test_a_lock_goes_only_where_this_machine_finds_it_stale(doctor, site, home):
    lock = home / ".cache/torch_extensions/py311/adder/lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    report = traced(Stall(cause="lock-wait", subject=str(lock), seconds=30))
    fix_from(doctor, report)
    with lock.open():
        fix_from(doctor, report, "--allow", "lock-wait")
    assert lock.exists()
    fix_from(doctor, report, "--allow", "lock-wait")
    assert not lock.exists()


def test_bytecode_is_compiled_for_this_pythons_packages_of_those_names(doctor, site):
    caches = (WorkCache(name="bytecode", state="off", folders=("/another/machine/torch",)),)
    report = traced(Stall(cause="no-bytecode", seconds=30), caches=caches)
    assert "a new Python finds it" in fix_from(doctor, report, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert [path.parts[-3] for path in site.glob("*/__pycache__/*.pyc")] == ["torch"]


def test_a_report_of_another_environment_here_asks_for_its_name(doctor, site):
    python = {"path": sys.executable, "version": "3.11.0", "prefix": sys.prefix, "kind": "venv", "installer": "pip"}
    (doctor.folder / "report.json").write_text(json.dumps(traced(JAX) | {"python": python}))
    assert "name the one to cure with --python" in doctor.refusal("fix", "--from", "report.json", "--yes")


def leaves(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in leaves(child, (*path, key))] or [path]


@pytest.mark.slow
def test_no_damage_to_a_report_leads_to_another_setting(doctor, site, tmp_path):
    environ, whole = doctor.environment(), traced(JAX, Stall(cause="autotune", subject="Triton", seconds=30))
    chosen_here = settings_of(propose_from(to_report(whole, tmp_path), None, environ).cures)
    assert len(chosen_here) == 3
    damage = st.sampled_from([None, -1, 1e300, True, "", "\0", "~/x", "$(id)", "../..", "TensorFlow", [], {"A": "1"}])

    @settings(max_examples=60)
    @given(st.sampled_from(leaves(whole)), damage)
    @capped()
    def check(place, value):
        holder = report = json.loads(json.dumps(whole))
        for key in place[:-1]:
            holder = holder[key]
        holder[place[-1]] = value
        with contextlib.suppress(api.DoctorError):
            assert (
                settings_of(propose_from(to_report(report, tmp_path), None, environ).cures).items()
                <= chosen_here.items()
            )

    check()


def test_every_cache_goes_under_one_private_folder_and_undo_removes_it_if_unused(doctor, site, home, tmp_path):
    folder = tmp_path / "all caches"
    said(doctor("fix", "--cache-dir", folder))
    names = ("cuda", "jax", "torch_extensions", "torchinductor", "triton")
    assert sorted(path.name for path in folder.iterdir()) == [f"{name}-cache" for name in names]
    assert folder.stat().st_mode & 0o077 == 0
    seen = [seen_by(doctor, "bash", "-i", name) for name in ("TRITON_CACHE_AUTOTUNING", "CUDA_CACHE_MAXSIZE")]
    assert seen == ["", FOUR_GIB]
    said(doctor("fix", "--undo"))
    assert (folder.exists(), list(home.iterdir())) == (False, [])


def test_vllms_cache_is_made_to_suit_any_home_unless_that_would_hide_the_users_settings(doctor, site, home, tmp_path):
    write(site / "vllm/__init__.py")
    write(home / ".config/vllm/usage_stats.json")
    printed = doctor("fix", "--print", "--cache-dir", tmp_path / "all").stdout
    for setting in ("CONFIG_ROOT={}/config", "XLA_CACHE_PATH={}/xla_cache", "NO_USAGE_STATS=1"):
        assert f"VLLM_{setting.format(tmp_path / 'all/vllm-cache')}" in printed
    write(home / ".config/vllm/do_not_track")
    assert "VLLM_CONFIG_ROOT" not in doctor("fix", "--print", "--cache-dir", tmp_path / "all").stdout


def test_a_folder_that_others_may_write_is_refused(doctor, site, tmp_path, home):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    assert "others could change" in doctor.refusal("fix", "--cache-dir", tmp_path / "open")
    assert list(home.iterdir()) == []
    assert "others could change" in doctor("fix", "--print", "--cache-dir", tmp_path / "open").stderr


def test_undo_offers_to_remove_only_folders_that_held_nothing_of_the_users(doctor, site, tmp_path):
    write(tmp_path / "data/jax-cache/thesis.py", "mine")
    said(doctor("fix", "--cache-dir", tmp_path / "data"))
    write(tmp_path / "data/triton-cache/kernel", "compiled")
    screen = said(doctor("fix", "--undo"))
    assert (screen.count("rm -r"), f"rm -r {tmp_path}/data/triton-cache" in screen) == (1, True)
    assert "jax-cache, which held files before the fix." in screen


def test_undo_offers_to_remove_tritons_timings_and_not_its_kernels(doctor, site, home):
    kernel, timings = (home / ".triton/cache/A1" / name for name in ("product.cubin", "product.autotune.json"))
    write(kernel, "compiled")
    fix_from(doctor, traced(Stall(cause="autotune", subject="Triton", seconds=30)), "--allow", "autotune")
    write(timings, "{}")
    assert "It would leave 1 .autotune.json file in ~/.triton/cache." in said(doctor("fix", "--undo", "--dry-run"))
    subprocess.run(doctor("fix", "--undo").stdout.splitlines()[-1], shell=True, check=True)
    assert (kernel.exists(), timings.exists()) == (True, False)


def test_undo_names_the_users_own_jax_cache_when_the_fix_made_it_keep_more(doctor, site, home):
    write(home / "mine/entry", "compiled")
    doctor.environ["JAX_COMPILATION_CACHE_DIR"] = str(home / "mine")
    fix_from(doctor, traced(JAX))
    assert "mine, which held files before the fix." in said(doctor("fix", "--undo"))


@pytest.mark.slow
def test_a_tilde_is_the_home_folder_and_nothing_is_no_folder(doctor, site, home):
    assert f"CUDA_CACHE_PATH={home}/all/cuda-cache" in doctor("fix", "--print", "--cache-dir=~/all").stdout
    for mistake in ("", "a\nb"):
        assert "takes a folder" in doctor.refusal("fix", "--cache-dir", mistake)


def test_the_printed_lines_mean_the_same_to_a_shell_docker_and_compose(doctor, site, tmp_path, torch_python):
    with_tensorflow(site, "2.22.0")
    folder = tmp_path / '$my"caches"'
    run = doctor("fix", "--print", "--cache-dir", folder)
    script = f"{run.stdout}\nenv -0"
    entries = subprocess.run(["sh", "-c", script], env={}, capture_output=True, text=True, check=True).stdout
    given = dict(entry.split("=", 1) for entry in entries.split("\0") if entry[:3] not in ("", "PWD", "SHL", "_=/"))
    assert given["JAX_COMPILATION_CACHE_DIR"] == f"{folder}/jax-cache"
    assert "TF_XLA_FLAGS" not in given and "TORCH_EXTENSIONS_DIR only with this environment" in run.stderr

    _, docker, dockerfile, compose = (
        re.sub(r"(?m)^#   ", "", part) for part in re.split(r"(?m)^# For .*\n", run.stdout)
    )
    assert shlex.split(docker)[1::2] == [
        f"gpu-caches:{folder}",
        *(f"{n}={given[n]}" for n in re.findall(r"ENV (\w+)", dockerfile)),
    ]
    assert f'ENV CUDA_CACHE_PATH="{tmp_path}/\\$my\\"caches\\"/cuda-cache"' in dockerfile
    read = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.stdin)))"
    service = json.loads(
        subprocess.check_output([torch_python, "-c", read], input=compose, text=True).replace("$$", "$")
    )
    assert service == {"volumes": [f"gpu-caches:{folder}"], "environment": given}


def test_undo_names_an_environment_that_was_moved(doctor, site, tmp_path):
    said(doctor("fix", "--cache-size", "2G", "--python", tmp_path / "env"))
    (tmp_path / "env").rename(tmp_path / "moved")
    assert "env is gone. If you moved it" in said(doctor("fix", "--undo"))


def test_a_library_outside_the_environment_is_left_to_warm(doctor, site, tmp_path):
    library = Library(name="libcublas.so.10", path="/opt/libcublas.so.10", verdict="jit", use="start")
    report = traced(Stall(cause="ptx-jit", seconds=200, library=library.name), libraries=(library,))
    assert "wslgpu-doctor warm --library FILE" in fix_from(doctor, report)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("cause", "subject", "line"),
    [
        ("xla-compile", "TensorFlow", r"TF_XLA_FLAGS='--mine --tf_xla_persistent_cache_directory=\S+/2.22.0-on-cpu'"),
        ("autotune", "Triton", "TRITON_CACHE_AUTOTUNING=1"),
        ("silent-peer", "huggingface.co", "HF_HUB_OFFLINE=1"),
    ],
)
def test_a_trade_off_is_printed_for_one_command_and_stored_nowhere(doctor, site, home, cause, subject, line):
    with_tensorflow(site, "2.22.0")
    before, doctor.environ["TF_XLA_FLAGS"] = snapshot(site), "--mine"
    stall = Stall(cause=cause, subject=subject, seconds=30)
    report = traced(stall, frameworks=(Framework(name="tensorflow", version="2.22.0"),))
    assert "Nothing was changed" in fix_from(doctor, report)
    assert re.search(f"{line} COMMAND", fix_from(doctor, report, "--allow", report["findings"][0]["code"]))
    assert (snapshot(site), [name for name in snapshot(home) if not name.startswith(".local/")]) == (before, [])


def extensions_folder(doctor, python, **settings):
    command = [python, "-c", "import os; print(os.environ.get('TORCH_EXTENSIONS_DIR', ''), end='')"]
    return subprocess.check_output(command, env=doctor.environment(), text=True, **settings)


def test_two_environments_keep_their_extension_builds_apart(doctor, site, home, tmp_path):
    write(make_venv(tmp_path / "other") / "torch/version.py", "__version__ = '2.13.0'\ncuda = '12.8'\n")
    write(tmp_path / "other" / site.relative_to(tmp_path / "env") / "torch/__init__.py")
    for name in ("env", "other"):
        said(doctor("fix", "--cache-dir", tmp_path / "caches", "--python", tmp_path / name))
    one, other = (extensions_folder(doctor, tmp_path / name / "bin/python") for name in ("env", "other"))
    assert re.fullmatch(rf"{tmp_path}/caches/torch_extensions-cache/[\w-]+/py3\d+_cu128", other)
    assert os.path.dirname(one) not in ("", os.path.dirname(other))
    assert seen_by(doctor, "bash", "-i", "TORCH_EXTENSIONS_DIR") == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
def test_a_folder_in_a_shared_environment_reaches_no_other_user(doctor, site, tmp_path):
    said(doctor("fix", "--cache-dir", tmp_path / "caches", "--scope", "env"))
    lines = (site / "wslgpu_doctor_fix.pth").read_text()
    shown = "print(sorted(name for name in os.environ if 'CACHE' in name or 'DIR' in name))"
    seen = [
        subprocess.check_output([sys.executable, "-c", f"import os; os.setuid({user})\n{lines}{shown}"], env={})
        for user in (0, 65534)
    ]
    assert (b"JAX_COMPILATION_CACHE_DIR" in seen[0], seen[1]) == (True, b"['CUDA_CACHE_MAXSIZE']\n")


def test_vllm_gets_its_own_cache_and_other_programs_beside_it_keep_pytorchs(doctor, site, tmp_path):
    write(site / "vllm/__init__.py")
    lines = doctor("fix", "--print", "--cache-dir", tmp_path / "caches").stdout
    assert [
        lines.count(f"export {name}=") for name in ("VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    ] == [1, 1, 1]
