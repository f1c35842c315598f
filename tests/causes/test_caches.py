"""Whether a cost comes again is read from the cache itself, and a cure is offered only where it can work."""

import json
import time

import pytest

from support.doctor import finding
from support.environments import make_venv, write
from wslgpu_doctor import api
from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.autotune import AUTOTUNE
from wslgpu_doctor.causes.kernel_compile import KERNEL_COMPILE
from wslgpu_doctor.causes.torch_compile import TORCH_COMPILE
from wslgpu_doctor.causes.usual_finding import rules_for
from wslgpu_doctor.causes.xla_compile import XLA_COMPILE
from wslgpu_doctor.model import Evidence, Host, Interpreter, Program, Signal, Stall, WorkCache
from wslgpu_doctor.storage.missing_bytecode import Compiled, bytecode_of_run
from wslgpu_doctor.storage.work_caches import Storage, folder_of
from wslgpu_doctor.verdict import judge

LINUX = Host(platform="linux")


def judged(cause, subject, home, written=(), program=None, assigned=(), grade="safe", application="", **variables):
    """When 30 s of this cause come again, and the cure. The program set `program`, and wrote these files."""
    given = {"HOME": str(home), "TMPDIR": str(home.parent / "tmp"), "USER": "kim"} | variables
    storage = Storage(LINUX, given | (program or {}), given, time.time(), assigned)
    for path in written:
        write(home.parent / path, "code")
    stalls = [Stall(cause=cause.name, seconds=30, confidence="certain", subject=subject)]
    caches = tuple(storage.caches(rules_for(cause, stalls, (), application)))
    found = judge(Evidence(source="trace", stalls=tuple(stalls), caches=caches, application=application)).findings[0]
    actions = [remedy.action for remedy in found.remedies if remedy.action and remedy.action.grade == grade]
    return found.recurs, {name: value for action in actions for name, value in action.variables.items()}


def test_a_cache_that_was_filled_and_lasts_needs_no_cure(home):
    assert judged(KERNEL_COMPILE, "CuPy", home, ["home/.cupy/kernel_cache/a.cubin"]) == ("once", {})


def test_no_setting_is_offered_where_the_program_itself_puts_its_cache_in_the_temporary_folder(home):
    own = {"JAX_COMPILATION_CACHE_DIR": str(home.parent / "tmp/jax")}
    assert judged(XLA_COMPILE, "JAX", home, ["tmp/jax/entry"], own, assigned=own) == ("after-clean-up", {})


def test_the_default_that_pytorch_writes_is_not_taken_for_the_users_choice(home):
    own = {"TORCHINDUCTOR_CACHE_DIR": str(home.parent / "tmp/torchinductor_kim")}
    cure = {"TORCHINDUCTOR_CACHE_DIR": str(home / ".cache/torchinductor")}
    assert judged(TORCH_COMPILE, "", home, ["tmp/torchinductor_kim/a.py"], own) == ("after-clean-up", cure)


def test_a_variable_that_the_program_overrules_is_not_offered(home):
    own = {"TORCHINDUCTOR_CACHE_DIR": str(home.parent / "tmp/its-own")}
    given = {"TORCHINDUCTOR_CACHE_DIR": str(home / "mine")}
    assert judged(TORCH_COMPILE, "", home, ["tmp/its-own/a.py"], own, **given) == ("after-clean-up", {})


def test_a_default_that_a_library_fills_in_overrules_nothing(home):
    own = {"TRITON_CACHE_DIR": str(home.parent / "tmp/torchinductor_kim/triton/0")}
    assert judged(KERNEL_COMPILE, "Triton", home, program=own)[1] == {"TRITON_CACHE_DIR": str(home / ".cache/triton")}


@pytest.mark.parametrize(
    ("cause", "subject", "switch", "off", "on"),
    [
        (KERNEL_COMPILE, "Triton", "TRITON_ALWAYS_COMPILE", "1", "0"),
        (XLA_COMPILE, "JAX", "JAX_ENABLE_COMPILATION_CACHE", "False", "1"),
    ],
)
def test_a_cache_that_was_turned_off_on_purpose_is_a_trade_off(home, cause, subject, switch, off, on):
    assert judged(cause, subject, home, **{switch: off}) == ("every-start", {})
    assert judged(cause, subject, home, grade="opt-in", **{switch: off})[1][switch] == on


@pytest.mark.parametrize(
    ("name", "variables", "folder"),
    [
        ("torch", {"XDG_CACHE_HOME": "/x"}, "/x/torch"),
        ("torch", {"TORCH_HOME": "~/t"}, "/h/t"),
        ("huggingface", {"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HOME": "/new"}, "/h/old"),
        ("flashinfer", {"FLASHINFER_WORKSPACE_BASE": "/w"}, "/w/.cache/flashinfer"),
        ("flashinfer", {}, "/h/.cache/flashinfer"),
        ("torchinductor", {"USER": "CORP\\kim", "TMPDIR": "/t"}, "/t/torchinductor_CORP_kim"),
        ("torch_extensions", {"LOCALAPPDATA": "/l"}, "/l/torch_extensions/torch_extensions/Cache"),
    ],
)
def test_a_cache_is_sought_where_its_package_keeps_it(name, variables, folder):
    rule = next(rule for cause in CAUSES for rule in cause.caches if rule.name == name)
    assert str(folder_of(rule, {"HOME": "/h"} | variables)) == folder


@pytest.mark.slow
@pytest.mark.parametrize(("option", "recurs"), [("cache=True", "once"), ("", "every-start")])
def test_numbas_cache_is_found_beside_the_compiled_function(doctor, tmp_path, torch_python, option, recurs):
    source = f"import numba\n@numba.njit({option})\ndef total(x): return (x * x).sum() + x.std() + (x > 1).mean()"
    write(tmp_path / "library/kernels.py", source)
    write(tmp_path / "a.py", "import numpy, library.kernels as k\nfor kind in 'fdil': k.total(numpy.ones(2, kind))")
    doctor("trace", "-o", "r.json", "--", torch_python, "a.py")
    report = json.loads((tmp_path / "r.json").read_text())
    cache = next(each for each in report["caches"] if each["name"] == "numba")
    assert str(cache["path"]).endswith("/library/__pycache__" if option else "None")
    assert finding(report, "kernel-compile")["recurs"] == ("new-container" if cache["state"] == "container" else recurs)


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "is_offered"), [("my-packages", False), ("site-packages", True)])
def test_a_trace_tells_the_programs_own_setting_from_a_librarys(doctor, tmp_path, torch_python, folder, is_offered):
    setting = "import os, tempfile\nos.environ['NUMBA_CACHE_DIR'] = tempfile.mkdtemp()\nimport numba\n"
    function = "@numba.njit(cache=True)\ndef total(x): return (x * x).sum() + x.std() + (x > 1).mean()"
    write(tmp_path / folder / "kernels.py", setting + function)
    write(tmp_path / "a.py", "import numpy, kernels as k\nfor kind in 'fdil': k.total(numpy.ones(2, kind))")
    doctor("trace", "-o", "r.json", "--", torch_python, "a.py", env={"PYTHONPATH": tmp_path / folder})
    cache = next(each for each in json.loads((tmp_path / "r.json").read_text())["caches"] if each["name"] == "numba")
    assert (cache["state"], "NUMBA_CACHE_DIR" in cache.get("wanted", {})) == ("temporary", is_offered)


def test_a_deleted_variable_and_an_application_are_seen_in_a_trace(doctor, tmp_path):
    write(tmp_path / "vllm/__init__.py")
    source = "import os, vllm\ndel os.environ['TORCHINDUCTOR_CACHE_DIR']\nos.environ['HF_HUB_OFFLINE'] = '1'"
    doctor("trace", "-o", "r.json", "python", write(tmp_path / "a.py", source), env={"TORCHINDUCTOR_CACHE_DIR": "/c"})
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["variables"], report["application"]) == ({"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}, "vLLM")


def test_under_vllm_tritons_folder_must_be_named(home):
    cure = {"TRITON_CACHE_DIR": str(home / ".triton/cache")}
    first = ["home/.cache/vllm/triton/A/k.cubin"], {"TRITON_CACHE_DIR": str(home / ".cache/vllm/triton")}
    assert judged(KERNEL_COMPILE, "Triton", home, *first, application="vLLM") == ("twice", cure)
    second = ["home/.triton/cache/A/k.cubin"]
    assert judged(KERNEL_COMPILE, "Triton", home, second, application="vLLM", **cure) == ("once", {})
    assert judged(KERNEL_COMPILE, "Triton", home, second) == ("once", {})


def test_in_a_container_too_vllms_second_start_needs_tritons_folder(home, monkeypatch):
    monkeypatch.setattr(Storage, "place", lambda *_: ("overlay", "ephemeral"))
    given = {"HOME": str(home)}
    rules = rules_for(KERNEL_COMPILE, [Stall(cause=KERNEL_COMPILE.name, seconds=9, subject="Triton")], (), "vLLM")
    [cache] = Storage(Host(platform="linux", container="docker"), given, given).caches(rules)
    assert cache.wanted == {"TRITON_CACHE_DIR": str(home / ".triton/cache")}


def test_jax_needs_a_folder_and_a_threshold(home):
    threshold = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    folder = {"JAX_COMPILATION_CACHE_DIR": str(home / ".cache/jax")}
    assert judged(XLA_COMPILE, "JAX", home) == ("every-start", folder | threshold)
    assert judged(XLA_COMPILE, "JAX", home, **folder) == ("every-start", threshold)


def test_tritons_kernels_are_not_its_timings(home):
    cure = {"TRITON_CACHE_AUTOTUNING": "1"}
    assert judged(AUTOTUNE, "Triton", home, ["home/.triton/cache/A/k.cubin"], grade="opt-in") == ("every-start", cure)
    assert judged(AUTOTUNE, "Triton", home, ["home/.triton/cache/B/k.autotune.json"]) == ("once", {})


def test_random_weights_that_nothing_overwrites_are_the_programs_own_work():
    stalls = (Stall(cause="weight-init", seconds=30, confidence="certain"),)
    for loaded, code in ((False, "time-elsewhere"), (True, "weight-init")):
        program = Program(command=("a",), exit_status=0, seconds=31, loaded_checkpoint=loaded)
        assert [each.code for each in judge(Evidence(source="trace", stalls=stalls, program=program)).findings] == [
            code
        ]


def test_the_headline_is_where_the_time_went():
    stalls = (Stall(cause="xla-compile", seconds=535, confidence="certain"),)
    report = judge(Evidence(source="analyze", stalls=stalls, signals=(Signal(kind="cpu-only-build"),)))
    assert report.headline.startswith("Start-up lost 535 s: XLA")


def test_a_model_folder_on_a_windows_drive_is_pointed_out():
    cache = WorkCache(name="huggingface", path="/mnt/c/hf", state="lasting", place="windows-drive")
    (found,) = judge(Evidence(source="diagnose", caches=(cache,))).findings
    assert (found.code, found.severity, "/mnt/c/hf" in found.remedies[0].commands[0]) == (
        "weight-loading",
        "info",
        True,
    )


def test_diagnose_checks_the_same_ground_without_a_program(doctor, tmp_path, home):
    site = make_venv(tmp_path / "env")
    write(site / "torch/version.py", "__version__ = '2.13.0'\ncuda = '13.0'\n")
    for name in ("torch", "triton"):
        write(site / name / "__init__.py")
    write(home / ".cache/torch_extensions/py311_cu130/adder/lock")
    report = doctor.report("diagnose", "--python", tmp_path / "env", env={"PYTHONDONTWRITEBYTECODE": "1"})
    codes = ["no-bytecode", "torch-compile", "autotune", "lock-wait"]
    assert [finding(report, code)["severity"] for code in codes] == ["info"] * 4


@pytest.mark.parametrize(("state", "codes"), [("lasting", []), ("container", ["kernel-compile"])])
def test_a_cache_that_lasts_is_not_foreseen_as_a_cost(state, codes):
    evidence = Evidence(source="diagnose", caches=(WorkCache(name="triton", path="/h/.triton/cache", state=state),))
    assert [each.code for each in judge(evidence).findings] == codes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "code"), [({"PYTHONDONTWRITEBYTECODE": "1"}, "no-bytecode"), ({}, "slow-import")]
)
def test_compiling_source_is_a_cause_only_if_it_will_come_again(doctor, tmp_path, variables, code):
    for number in range(20):
        write(tmp_path / f"big/part{number}.py", "def f(x):\n    return [x + y for y in x if y]\n" * 1000)
    write(tmp_path / "big/__init__.py", "".join(f"from . import part{number}\n" for number in range(20)))
    doctor("trace", "-o", "r.json", "--", "python", "-c", "import big", env=variables)
    report = json.loads((tmp_path / "r.json").read_text())
    # In a container's own file system, what is saved is lost with it.
    code = "no-bytecode" if report["caches"][0]["state"] == "container" else code
    # A sample may fall into one of its parts, which is then named second.
    assert (report["findings"][0]["code"], report["findings"][0]["subject"].split()[0]) == (code, "big")
    assert (report["caches"][0]["state"] == "off") == bool(variables)
    if variables:
        assert "compileall" in doctor("show", "r.json", "-v").stdout


def test_the_command_for_bytecode_names_a_few_folders_however_many_modules_lack_it(tmp_path):
    """Docker's python images come without the standard library's. A folder on PYTHONPATH may be a whole home."""
    standard, site, home = tmp_path / "lib/python3.12", tmp_path / "env/site-packages", tmp_path / "home"
    editable = ["repo/model/__init__.py", "repo/model/layers/__init__.py", "repo/model/layers/norm.py"]
    sources = [standard / "csv.py", standard / "json/decoder.py", site / "six.py", site / "torch/nn/init.py"]
    sources += [home / "a.py", home / "b.py", *(tmp_path / each for each in editable)]
    for source in sources:
        write(source)
    paths = tuple(map(str, (home, standard, site)))
    python = Interpreter(
        path="/bin/python", version="3.12.3", prefix="/", kind="venv", import_paths=paths, site_packages=str(site)
    )
    compiled = [Compiled(1, str(source), None, writing_is_off=True) for source in sources]
    cache = bytecode_of_run(compiled, python, Storage(LINUX, {}, {}))
    stalls = (Stall(cause="no-bytecode", seconds=9, confidence="certain"),)
    report = judge(Evidence(source="trace", python=python, stalls=stalls, caches=(cache,)))
    named = report.findings[0].remedies[0].commands[-1].partition(" -j0 ")[2].split()
    assert named == list(map(str, (site, home / "a.py", home / "b.py", standard, tmp_path / "repo/model")))


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_bytecode_that_a_container_keeps_is_compiled_once_there(installer):
    python = Interpreter(path="/env/bin/python", version="3.12.3", prefix="/env", kind="venv", installer=installer)
    evidence = Evidence(
        source="trace",
        python=python,
        program=Program(command=("python",), exit_status=0, seconds=10, start_seconds=10),
        stalls=(Stall(cause="no-bytecode", seconds=9, confidence="certain", subject="torch"),),
        caches=(WorkCache(name="bytecode", state="container", filled=True, folders=("/env/torch",)),),
    )
    screen = api.render(judge(evidence))
    assert "once per container" in screen
    assert ("--compile-bytecode" in screen) == (installer == "uv")
