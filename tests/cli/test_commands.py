"""What all commands have in common."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.binaries import build, old_modules
from support.caps import files_up_to
from support.doctor import COMMAND
from support.documents import full_report, saved
from support.logs import stalled_twice, written
from support.waiting import wait_until
from wslgpu_doctor import __version__
from wslgpu_doctor.verdict.explanation import codes

FOLDER = "私の 作業"
COMMANDS = {
    "diagnose": ["diagnose", "--library", "lib old.so"],
    "inspect": ["inspect", "lib old.so", "--compute-capability", "8.6"],
    "analyze": ["analyze", "ログ.txt"],
    "show": ["show", "a.json"],
    "compare": ["compare", "a.json", "a.json"],
    "trace": ["trace", "-o", "-", "--", "true"],
    "explain": ["explain", "ptx-jit"],
    "warm": ["warm", "--library", "lib old.so"],
    "fix": ["fix", "--cache-size", "4G"],
    "help": ["--help"],
}
each_command = pytest.mark.parametrize("arguments", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture
def user(gpu_doctor, tmp_path, scratch):
    gpu_doctor.folder = tmp_path / FOLDER
    build(gpu_doctor.folder / "lib old.so", old_modules(6))
    (gpu_doctor.folder / "ログ.txt").write_text(written(stalled_twice()))
    saved(gpu_doctor.folder / "a.json", full_report())
    gpu_doctor.environ["SHELL"] = "/bin/bash"
    yield gpu_doctor
    assert not list(scratch.iterdir())


def ends_cleanly(process):
    errors = process.communicate(timeout=120)[1].decode(errors="replace")
    assert "Traceback" not in errors and "Exception ignored" not in errors, errors
    return process.returncode, errors


@pytest.mark.slow
@each_command
def test_spaces_and_japanese_in_an_ascii_locale(user, arguments):
    run = user(*arguments, env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, text=False)
    assert run.returncode == 0, run.stderr
    assert run.stdout.isascii() and run.stdout


@pytest.mark.slow
@each_command
def test_a_home_that_cannot_be_written(user, arguments):
    status, errors = ends_cleanly(user.start(*arguments, env={"HOME": "/proc/no-home"}))
    assert status == (2 if arguments[0] in ("fix", "warm") else 0), errors


@pytest.mark.slow
@pytest.mark.parametrize("name", ["diagnose", "inspect", "analyze", "show", "trace"])
def test_no_home_at_all(user, name):
    assert ends_cleanly(user.start(*COMMANDS[name], env={"HOME": None}))[0] == 0


@pytest.mark.slow
@each_command
def test_a_closed_pipe(user, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    process = user.start(*arguments, stdout=writing)
    os.close(writing)
    assert ends_cleanly(process)[1] == ""


@pytest.mark.slow
@each_command
def test_output_to_a_full_disk(user, arguments):
    with open("/dev/full", "w") as full:
        status, errors = ends_cleanly(user.start(*arguments, stdout=full))
    assert (status, errors) == (2, "wslgpu-doctor: No space left on device\n")


def test_a_report_that_cannot_be_saved_is_shown_and_the_old_one_kept(user):
    old = user.folder / "report.json"
    old.write_text("old")
    run = user("show", "a.json", "-o", old, **files_up_to(99))
    assert (run.returncode, old.read_text()) == (2, "old")
    assert "Start-up lost 242 s" in run.stdout
    assert not list(user.folder.glob(".*"))


@pytest.mark.parametrize(
    ("target", "message"), [("a.json", "overwrite the input"), (".", "is a folder"), ("no/such.md", "does not exist")]
)
def test_a_bad_destination_is_refused(user, target, message):
    assert message in user.refusal("show", "a.json", "-o", target)


@pytest.mark.sampled
@pytest.mark.parametrize(("name", "start"), [("r.json", "{"), ("r.md", "## "), ("r.HTML", "<!"), ("r.txt", "Start-up")])
def test_the_ending_suggests_the_format(user, name, start):
    assert user("show", "a.json", "-o", name).stdout == ""
    assert (user.folder / name).read_text().startswith(start)


def test_a_deleted_working_folder(user, tmp_path):
    (tmp_path / "gone").mkdir()
    run = user("diagnose", cwd=tmp_path / "gone", preexec_fn=(tmp_path / "gone").rmdir)
    assert run.stdout.startswith("The driver's start-up is fine."), run.stderr


@pytest.mark.sampled
@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "help"])
def test_another_system(user, name):
    """Stands in for Windows and macOS: another platform name, and none of the modules that only Linux has."""
    pretend = "import zoneinfo; sys.platform = 'darwin'; sys.modules.update(fcntl=None, termios=None, resource=None)"
    run = user(
        *COMMANDS[name],
        command=[sys.executable, "-c", f"import sys; from wslgpu_doctor.cli import main; {pretend}; main()"],
    )
    if name in ("analyze", "show", "compare", "explain"):
        assert run.returncode == 0, run.stderr
    else:
        assert (run.returncode, "needs Linux" in run.stderr) == (2, True)


def test_version(doctor):
    assert doctor("--version").stdout == f"wslgpu-doctor {__version__}\n"


@pytest.mark.parametrize(
    ("name", "usage", "row"),
    [
        ("attach", "[PID]", "[PID]  Leave it out to list the likely ones."),
        ("compare", "A B", "B  The run to judge against it."),
        ("trace", "-- COMMAND...", "-- COMMAND...  Such as: python train.py --epochs 1"),
        ("trace-tf", "SCRIPT [ARGS]...", "[ARGS]...  The script's arguments."),
        ("warm", "", "-h, --help      Show this message and exit."),
    ],
)
def test_help_writes_arguments_as_users_type_them(doctor, name, usage, row):
    first, *rest = map(str.strip, doctor(name, "--help").stdout.splitlines())
    assert first.partition("[OPTIONS]")[2].strip() == usage
    assert row in rest
    assert ("Arguments:" in rest) == bool(usage)


def test_explain_lists_every_code_and_guesses_at_a_typo(doctor):
    assert [line.split()[0] for line in doctor("explain").stdout.splitlines() if line[0] != " "] == codes()
    assert "did you mean ptx-jit?" in doctor.refusal("explain", "ptxjit")
    assert "no finding" in doctor.refusal("explain", "../../__init__")


def test_completion_offers_the_codes(doctor):
    words = {"_WSLGPU_DOCTOR_COMPLETE": "complete_bash", "COMP_WORDS": "wslgpu-doctor explain cache-t", "COMP_CWORD": 2}
    assert doctor(env=words).stdout == "cache-too-small\n"


@pytest.mark.slow
def test_the_tools_own_process_opens_no_nvidia_library_and_imports_no_framework(user):
    report = "import atexit, sys; atexit.register(lambda: print(open('/proc/self/maps').read(), *sys.modules))"
    run = user(
        *COMMANDS["diagnose"],
        "-o",
        "r.json",
        command=[sys.executable, "-c", f"{report}; import wslgpu_doctor.__main__"],
    )
    assert "wslgpu_doctor.diagnose.examination" in run.stdout
    assert [word for word in ("libcuda", "libnvidia", "pynvml", " torch", " tensorflow") if word in run.stdout] == []


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_terminal_shows_the_running_stage_and_then_only_the_report(user, tmp_path):
    tmux = ["tmux", "-u", "-S", tmp_path / "tmux"]
    line = f"{' '.join(COMMAND)} diagnose; echo ENDED; sleep 300"
    environ = user.environment({"STAND_IN_FAULT": "cuInit:sleep=4"})
    subprocess.run([*tmux, "new-session", "-d", "-x", "80", "-y", "40", line], env=environ, check=True)

    def screen():
        return subprocess.run([*tmux, "capture-pane", "-p"], capture_output=True, text=True).stdout

    try:
        wait_until(lambda: "driver: cuInit" in screen())
        wait_until(lambda: "ENDED" in screen())
        assert screen().startswith("Start-up lost ")
    finally:
        subprocess.run([*tmux, "kill-server"])


def test_a_loop_of_links_as_the_destination_is_refused_before_the_work(doctor, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "loop: Too many levels" in doctor.refusal("trace", "-o", "loop", "touch", "ran")
    assert not (tmp_path / "ran").exists()


def test_a_closed_standard_output_is_named(doctor):
    assert "standard output is closed" in doctor.refusal("explain", preexec_fn=lambda: os.close(1))


@pytest.mark.slow
def test_its_own_bytecode_cut_short_by_a_full_disk_is_not_taken_for_the_users_abort(doctor, tmp_path):
    doctor.environ["PYTHONPYCACHEPREFIX"] = tmp_path / "bytecode"
    assert doctor("explain").returncode == 0
    os.truncate(next((tmp_path / "bytecode").rglob("verdict/explanation.*.pyc")), 100)
    assert "a file ends early" in doctor.refusal("explain")


def test_an_alarm_leaves_no_scratch_folder(gpu_doctor, scratch):
    tool = gpu_doctor.start("diagnose", env={"STAND_IN_FAULT": "cuInit:sleep=60"})
    wait_until(lambda: any(path.is_dir() for path in scratch.iterdir()))
    tool.send_signal(signal.SIGALRM)
    assert (ends_cleanly(tool)[0], list(scratch.iterdir())) == (128 + signal.SIGALRM, [])


@pytest.fixture
def shadows(tmp_path):
    """A folder of modules that are named as the tool's own imports are."""
    folder = tmp_path / "shadows"
    folder.mkdir()
    for name in ("queue", "statistics", "signal", "typing", "msgspec", "psutil", "typer", "pynvml", "ctypes"):
        (folder / f"{name}.py").write_text(f"print('their {name}'); raise SystemExit(9)")
    return folder


@pytest.mark.parametrize("command", [COMMAND, [Path(sys.executable).with_name("wslgpu-doctor")]], ids=["-m", "script"])
def test_pythonpath_is_for_the_traced_program_alone(doctor, shadows, command):
    variables = {"PYTHONPATH": ".:/absent"}
    code = "import os; print(os.environ['PYTHONPATH'].partition(':')[2]); import queue"
    run = doctor("trace", "--format", "json", "python", "-c", code, env=variables, cwd=shadows, command=command)
    assert (run.returncode, run.stdout) == (9, ".:/absent\ntheir queue\n")
    assert json.loads(run.stderr)["program"]["exit_status"] == 9


@pytest.mark.slow
def test_pythonpath_does_not_reach_the_probes_own_imports(gpu_doctor, shadows):
    plain, shadowed = (gpu_doctor.report("diagnose", env={"PYTHONPATH": path}) for path in (None, shadows))
    for key in ("headline", "gpus", "driver", "notes"):
        assert shadowed[key] == plain[key]
