"""`fix` and `warm` on Windows Python under Wine. Effects are read back by other means than the tool's."""

import json

import pytest

from support.binaries import old_modules
from support.wine import TOOL, build_dll, windows_path

pytestmark = pytest.mark.slow
LIMIT = "CUDA_CACHE_MAXSIZE"
REG_SZ = 1
READ_KEY = """
import json, winreg
key = winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Environment")
print(json.dumps(sorted(winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1]))))
"""
# Runs the tool, and prints the text of each WM_SETTINGCHANGE that a window got meanwhile.
LISTEN = """
import ctypes, json, subprocess, sys, time
from ctypes.wintypes import HWND, LPARAM, MSG, UINT, WPARAM
user, heard = ctypes.windll.user32, []
@ctypes.WINFUNCTYPE(LPARAM, HWND, UINT, WPARAM, LPARAM)
def procedure(window, message, first, second):
    if message == 0x1A:
        heard.append(ctypes.wstring_at(second))
    return 0
window = user.CreateWindowExW(0, "STATIC", "", 0, 0, 0, 1, 1, None, None, None, None)
user.SetWindowLongPtrW(HWND(window), -4, procedure)
tool = subprocess.Popen([sys.executable, "-m", "wslgpu_doctor", *sys.argv[1:]], stdout=subprocess.DEVNULL)
while tool.poll() is None:
    user.PeekMessageW(ctypes.byref(MSG()), None, 0, 0, 1)
    time.sleep(0.02)
print(json.dumps(heard))
"""


def in_new_process(windows, name, **options):
    return windows.python(f"import json, os; print(json.dumps(os.getenv({name!r})))", **options)


def set_by_hand(windows, name, kind, value):
    windows("add", r"HKCU\Environment", "/f", "/v", name, "/t", kind, "/d", value, command=["wine", "reg"])


def entries(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("?/?/*")}


def test_fix_is_broadcast_and_undone_exactly(windows, venv):
    set_by_hand(windows, "Cuda_Cache_Path", "REG_EXPAND_SZ", r"%TEMP%\old")
    before = windows.python(READ_KEY)
    assert "+CUDA_CACHE_MAXSIZE=1073741824" in windows("fix", "--cache-size", "1G", "--dry-run").stdout
    assert windows.python(READ_KEY) == before

    assert windows.python(LISTEN, "fix", "--cache-size", "1G") == ["Environment"]
    folder = venv / "%CACHES% & more"
    run = windows("fix", "--cache-dir", folder, "--python", venv)
    assert run.returncode == 0 and "Checked" in run.stdout, run.stderr
    assert in_new_process(windows, LIMIT) == str(4 << 30)
    assert ["Cuda_Cache_Path", windows_path(folder / "cuda-cache"), REG_SZ] in windows.python(READ_KEY)
    record = windows.profile / "AppData/Local/wslgpu-doctor/fix.json"
    assert json.loads(record.read_text())["schema"] == 1

    assert windows.python(LISTEN, "fix", "--undo") == ["Environment"]
    assert windows.python(READ_KEY) == before
    assert not record.parent.exists() and not folder.exists()


def test_undo_leaves_a_variable_that_was_changed_since(windows):
    windows("fix", "--cache-size", "4G")
    set_by_hand(windows, LIMIT, "REG_SZ", "123")
    assert f"Left {LIMIT} alone" in windows("fix", "--undo").stdout
    assert in_new_process(windows, LIMIT) == "123"


def test_a_fix_of_the_environment_reaches_it_and_not_the_probes(windows, venv):
    python, before = venv / "Scripts/python.exe", windows.python(READ_KEY)
    run = windows("fix", "--cache-dir", venv / "caches", "--scope", "env", "--python", venv)
    assert run.returncode == 0 and "Checked" in run.stdout, run.stdout + run.stderr
    assert in_new_process(windows, "CUDA_CACHE_PATH", python=python) == windows_path(venv / "caches/cuda-cache")
    assert windows.python(READ_KEY) == before

    report = windows.report("diagnose", "--framework", "none", "--python", venv)
    assert report["cache"]["path"].endswith(r"caches\cuda-cache") and not entries(venv / "caches/cuda-cache")
    windows("fix", "--undo")
    assert in_new_process(windows, LIMIT, python=python) is None
    assert not list(venv.rglob("*.pth"))


def test_warm_fills_the_cache_and_diagnose_leaves_it_alone(windows, venv):
    library = build_dll(venv / "古い kernels.dll", modules=old_modules(6))
    cache = windows.profile / "AppData/Roaming/NVIDIA/ComputeCache"
    options = ("--python", venv, "--library", library)
    run = windows("warm", *options)
    assert run.stdout.startswith("Warm: the driver has all 6 modules cached."), run.stdout + run.stderr
    assert "only with Linux's driver" in " ".join(run.stdout.split())
    assert len(warmed := entries(cache)) == 6

    estimate = windows.report("diagnose", *options)["libraries"][0]["estimate"]
    assert (estimate["cached_modules"], estimate["missing_modules"], estimate["cache_asked"]) == (6, 0, True)
    assert entries(cache) == warmed


@pytest.mark.parametrize(
    ("variable", "words"),
    [("STAND_IN_FIXED_CACHE", "did not store a test kernel"), ("STAND_IN_DEFAULT_CACHE", "stored nothing in")],
)
def test_warm_notices_a_driver_that_differs_from_linuxs(windows, venv, variable, words):
    library = build_dll(venv / "kernels.dll", modules=old_modules(3))
    run = windows("warm", "--python", venv, "--library", library, env={variable: windows_path(venv / "elsewhere")})
    assert run.stdout.startswith("Compiled, but this driver will not say"), run.stdout + run.stderr
    assert words in " ".join(run.stdout.split())
    assert len(entries(venv / "elsewhere")) >= 3


def test_the_stores_python_3_10_is_refused_since_its_registry_is_private(windows):
    code = (
        "import sys, types; from wslgpu_doctor import cli; from wslgpu_doctor.system.windows import environment_key\n"
        "store = r'C:\\Program Files\\WindowsApps\\Python'\n"
        "environment_key.sys = types.SimpleNamespace(base_prefix=store, version_info=(3, 10)); cli.main()"
    )
    assert "private copy" in windows.refusal("-c", code, "fix", "--cache-size", "4G", command=["wine", TOOL])
    assert not (windows.profile / "AppData/Local/wslgpu-doctor/fix.json").exists()
