import os
import pty
import signal
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from support.doctor import problems
from support.fixing import FOUR_GIB, said, seen_by, shell_path, snapshot
from support.waiting import wait_until
from wslgpu_doctor.remedy import settings as remedy
from wslgpu_doctor.remedy.record import recorded_limit

FIX = ("fix", "--cache-size", "4G")
INTERACTIVE_ONLY = "case $- in *i*) ;; *) return;; esac\n"


@pytest.fixture(autouse=True)
def bash_user(doctor):
    doctor.environ["SHELL"] = shell_path("bash")


@pytest.fixture
def environment(tmp_path):
    venv.create(tmp_path / "my env", symlinks=True)
    return tmp_path / "my env"


def warm_cache(home, size):
    entry = home / ".nv/ComputeCache/a/b/entry"
    entry.parent.mkdir(parents=True)
    with entry.open("wb") as file:
        file.truncate(size)


def limit_in(python, doctor, variables=None):
    code = "import ctypes as c; get = c.CDLL(None).getenv; get.restype = c.c_char_p; print(get(b'CUDA_CACHE_MAXSIZE'))"
    return subprocess.check_output([python, "-c", code], env=doctor.environment(variables), text=True).strip()


@pytest.mark.sampled
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_it_reaches_login_and_interactive_shells_until_it_is_undone(doctor, home, shell):
    (home / ".bashrc").write_text(INTERACTIVE_ONLY)
    doctor.environ["SHELL"] = shell_path(shell)
    assert f"takes effect in a new interactive {shell} and a new login {shell}" in said(doctor(*FIX))
    assert [seen_by(doctor, shell, flag) for flag in ("-i", "-l")] == [FOUR_GIB, FOUR_GIB]
    said(doctor("fix", "--undo"))
    assert [seen_by(doctor, shell, flag) for flag in ("-i", "-l")] == ["", ""]


def test_the_screen_gives_the_change_and_the_line_for_this_shell(doctor):
    screen = doctor(*FIX).stdout
    assert screen.startswith("Set the cache limit to 4 GiB for new shells.\n")
    assert f"    + export CUDA_CACHE_MAXSIZE={FOUR_GIB}  # 4 GiB\n" in screen
    assert f"For the shell that is open now:\n    export CUDA_CACHE_MAXSIZE={FOUR_GIB}\n" in screen
    assert len(screen.splitlines()) <= 24
    assert "open now" not in said(doctor(*FIX, env={"CUDA_CACHE_MAXSIZE": FOUR_GIB}))


@pytest.mark.slow
def test_undo_unsets_only_what_the_block_put_into_this_shell(doctor):
    said(doctor(*FIX))
    assert "unset" not in said(doctor("fix", "--undo", env={"CUDA_CACHE_MAXSIZE": "5000"}))
    said(doctor(*FIX))
    assert "unset CUDA_CACHE_MAXSIZE" in said(doctor("fix", "--undo", env={"CUDA_CACHE_MAXSIZE": FOUR_GIB}))


def test_the_login_file_that_bash_reads_is_the_one_edited(doctor, home):
    (home / ".bash_profile").write_text("export CUDA_CACHE_MAXSIZE=4G\n")
    (home / ".profile").write_text("# unread\n")
    said(doctor(*FIX))
    assert seen_by(doctor, "bash", "-l") == FOUR_GIB
    assert (home / ".profile").read_text() == "# unread\n"


def test_a_zdotdir_that_zshenv_sets(doctor, home):
    (home / "zsh").mkdir()
    (home / ".zshenv").write_text("export ZDOTDIR=$HOME/zsh\n")
    said(doctor(*FIX, env={"SHELL": shell_path("zsh"), "ZDOTDIR": home / "zsh"}))
    assert seen_by(doctor, "zsh", "-l") == FOUR_GIB


def test_vs_codes_server_gets_it_where_it_is_installed(doctor, home):
    said(doctor(*FIX))
    assert not (home / ".vscode-server").exists()
    (home / ".vscode-server").mkdir()
    assert "VS Code" in said(doctor(*FIX))
    script = ". ~/.vscode-server/server-env-setup; printenv CUDA_CACHE_MAXSIZE"
    assert subprocess.check_output(["sh", "-c", script], env=doctor.environment(), text=True).strip() == FOUR_GIB


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shell", "lines", "culprit"),
    [
        ("bash", {".bashrc": "export CUDA_CACHE_MAXSIZE=4G"}, "~/.bashrc:5 (export CUDA_CACHE_MAXSIZE=4G)"),
        ("bash", {".profile": '[ -f ~/gpu ] && . "$HOME/gpu"', "gpu": "unset CUDA_CACHE_MAXSIZE"}, "~/gpu:1 (unset"),
        ("zsh", {".zshrc": "# CUDA_CACHE_MAXSIZE=1\nCUDA_CACHE_MAXSIZE=2"}, "by ~/.zshrc:2 ("),
        ("fish", {".config/fish/config.fish": "set -gx CUDA_CACHE_MAXSIZE 7"}, "config.fish:5 (set -gx"),
    ],
)
def test_a_later_line_that_overrides_it_is_named(doctor, home, shell, lines, culprit):
    doctor.environ["SHELL"] = shell_path(shell)
    said(doctor(*FIX))
    for name, line in lines.items():
        with (home / name).open("a") as file:
            file.write(line + "\n")
    assert culprit in doctor.refusal(*FIX)


def test_an_inherited_value_does_not_pass_the_check(doctor, home):
    (home / ".bashrc").write_text("return\n")
    assert "stops before the block" in doctor.refusal(*FIX, env={"CUDA_CACHE_MAXSIZE": FOUR_GIB})


def test_a_shell_that_gives_no_answer_is_not_a_pass(doctor, home):
    (home / ".bashrc").write_text("exec true\n")
    text = said(doctor(*FIX))
    assert "Could not check a new interactive bash" in text
    assert "takes effect in a new login bash." in text


@pytest.mark.slow
def test_a_dry_run_shows_the_diff_and_writes_nothing(doctor, home):
    (home / ".bashrc").write_text("export TOKEN=secret\n")
    run = doctor(*FIX, "--dry-run")
    assert "--- ~/.bashrc\n+++ ~/.bashrc\n@@ -1,0 +2,4 @@\n" in run.stdout
    assert "secret" not in said(run)
    assert [path.name for path in home.iterdir()] == [".bashrc"]
    said(doctor(*FIX))
    fixed = snapshot(home)
    assert f"-export CUDA_CACHE_MAXSIZE={FOUR_GIB}" in said(doctor("fix", "--undo", "--dry-run"))
    assert snapshot(home) == fixed


def test_a_second_run_changes_nothing(doctor, home):
    said(doctor(*FIX))
    inodes = {path: path.stat().st_ino for path in home.rglob("*")}
    assert said(doctor("fix", "--cache-size", "4 GiB")).startswith("Nothing to change")
    assert {path: path.stat().st_ino for path in home.rglob("*")} == inodes


@pytest.mark.parametrize(("shell", "line"), [("bash", 'eval "$({})"'), ("bash", "eval $({})"), ("fish", "{} | source")])
def test_printed_lines_can_be_evaluated(doctor, home, shell, line):
    script = line.format(f"{sys.executable} -m wslgpu_doctor fix --cache-size 512M --print")
    environ = doctor.environment({"SHELL": shell_path(shell), "KUBERNETES_SERVICE_HOST": "set"})
    command = [shell_path(shell), "-c", script + "; printenv CUDA_CACHE_MAXSIZE"]
    assert subprocess.check_output(command, env=environ, text=True) == "536870912\n"
    assert recorded_limit(environ) is None


def test_only_a_container_gets_the_docker_flags(doctor):
    inside = said(doctor("fix", "--print", env={"KUBERNETES_SERVICE_HOST": "set"}))
    assert f"-v cuda-cache:/cuda-cache -e CUDA_CACHE_PATH=/cuda-cache -e CUDA_CACHE_MAXSIZE={FOUR_GIB}" in inside
    assert (
        doctor("fix", "--print", env={"WSL_DISTRO_NAME": "Ubuntu"}).stdout == f"export CUDA_CACHE_MAXSIZE={FOUR_GIB}\n"
    )


def test_it_warns_of_eviction_and_asks_a_person_first(doctor, home):
    warm_cache(home, 600 * 2**20)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    declined = said(doctor("fix", "--cache-size", "512M", stdin=terminal))
    os.close(keyboard)
    os.close(terminal)
    assert "holds 600 MiB" in declined
    assert not (home / ".bashrc").exists()
    assert "evict" in said(doctor("fix", "--cache-size", "512M", stdin=subprocess.DEVNULL))
    assert "evict" not in said(doctor(*FIX))


def test_undo_warns_when_the_default_limit_would_evict(doctor, home):
    warm_cache(home, 2 * 2**30)
    said(doctor(*FIX))
    assert "default limit of 1 GiB" in said(doctor("fix", "--undo"))


def test_it_warns_when_the_limit_will_not_help(doctor, home):
    assert "disabled" in said(doctor(*FIX, env={"CUDA_CACHE_DISABLE": "1"}))
    (home / ".nv").touch()
    assert "not writable" in said(doctor(*FIX))
    assert "without a unit is bytes" in said(doctor("fix", "--cache-size", "4"))


@pytest.mark.parametrize(
    ("arguments", "variables", "reason"),
    [
        (["--cache-size", "5G"], {}, "maximum of 4 GiB"),
        (["--cache-size", ""], {}, "not a size"),
        (["--undo", "--cache-size", "4G"], {}, "--undo does not go with"),
        (["--print", "--scope", "env"], {}, "does not go with"),
        (["--cache-size", "4G"], {"SHELL": "/bin/tcsh"}, "your shell is tcsh"),
    ],
)
def test_refusals_write_nothing(doctor, home, arguments, variables, reason):
    assert reason in doctor.refusal("fix", *arguments, env=variables)
    assert not list(home.iterdir())


def test_an_environment_has_it_without_activation(doctor, home, environment):
    before, python = snapshot(environment), environment / "bin/python"
    assert "takes effect in a new Python" in said(doctor(*FIX, "--scope", "env", "--python", environment))
    assert limit_in(python, doctor) == limit_in(python, doctor, {"CUDA_CACHE_MAXSIZE": "4G"}) == f"b'{FOUR_GIB}'"
    assert not (home / ".bashrc").exists()
    said(doctor("fix", "--undo"))
    assert limit_in(python, doctor) == "None"
    assert snapshot(environment) == before


def test_a_system_python_is_left_alone(doctor):
    base = Path(sys.base_prefix)
    if (base / "conda-meta").exists():
        pytest.skip("the base Python is a conda environment")
    assert "system Python" in doctor.refusal(*FIX, "--scope", "env", "--python", base, "--dry-run")


@pytest.mark.slow
def test_each_scope_is_recorded_and_undone_by_itself(doctor, environment, tmp_path):
    environ = doctor.environment()
    said(doctor(*FIX))
    said(doctor("fix", "--cache-size", "2G", "--scope", "env", "--python", environment))
    assert recorded_limit(environ) == recorded_limit(environ, str(environment)) == 2 * 2**30
    assert recorded_limit(environ, str(tmp_path)) == 4 * 2**30
    said(doctor("fix", "--undo", "--python", environment))
    assert recorded_limit(environ) == 4 * 2**30
    said(doctor("fix", "--cache-size", "2G", "--scope", "env", "--python", environment))
    said(doctor("fix", "--undo", "--scope", "shell"))
    assert (recorded_limit(environ), recorded_limit(environ, str(tmp_path))) == (2 * 2**30, None)


@pytest.mark.slow
def test_undoing_the_env_scope_reaches_every_environment_and_no_shell(doctor, home, tmp_path):
    environments = [tmp_path / name for name in ("one", "two", "three")]
    for each in environments:
        venv.create(each, symlinks=True)
    before = list(map(snapshot, environments))
    said(doctor(*FIX))
    for each in environments:
        said(doctor("fix", "--cache-size", "2G", "--python", each))
    said(doctor("fix", "--undo", "--scope", "env", "--python", environments[0]))
    assert [snapshot(each) == was for each, was in zip(environments, before, strict=True)] == [True, False, False]
    assert "Restored 2 files" in said(doctor("fix", "--undo", "--scope", "env", env={"PATH": str(home)}))
    assert list(map(snapshot, environments)) == before
    assert recorded_limit(doctor.environment()) == 4 * 2**30


def test_undoing_the_env_scope_finds_the_active_environment_without_a_record(doctor, home, environment):
    before = snapshot(environment)
    said(doctor(*FIX, "--python", environment))
    (home / ".local/state/wslgpu-doctor/fix.json").unlink()
    said(doctor("fix", "--undo", "--scope", "env", env={"PATH": environment / "bin"}))
    assert snapshot(environment) == before


def test_bare_fix_on_a_healthy_machine_changes_nothing(gpu_doctor, home):
    assert "There is nothing to fix." in said(gpu_doctor("fix", "--yes"))
    assert not (home / ".bashrc").exists()


@pytest.mark.slow
def test_bare_fix_needs_a_yes(gpu_doctor, home):
    gpu_doctor.environ |= {"CUDA_CACHE_MAXSIZE": "4G", "SHELL": shell_path("bash")}
    assert "add --yes" in gpu_doctor("fix", stdin=subprocess.DEVNULL).stderr
    assert "cache-size-invalid Raise the cache limit to 4 GiB" in said(gpu_doctor("fix", input="\n"))
    assert not (home / ".bashrc").exists()
    said(gpu_doctor("fix", input="y\n"))
    assert seen_by(gpu_doctor, "bash", "-i") == FOUR_GIB


def test_bare_fix_turns_a_disabled_cache_on(gpu_doctor):
    gpu_doctor.environ |= {"CUDA_CACHE_DISABLE": "1", "SHELL": shell_path("bash")}
    assert "Turn the cache on" in said(gpu_doctor("fix", "--yes"))
    assert seen_by(gpu_doctor, "bash", "-i", "CUDA_CACHE_DISABLE") == "0"


def test_bare_fix_moves_an_unwritable_cache(gpu_doctor, home):
    (home / ".nv").touch()
    said(gpu_doctor("fix", "--yes", env={"SHELL": shell_path("bash")}))
    assert seen_by(gpu_doctor, "bash", "-i", "CUDA_CACHE_PATH") == str(home / ".cache/nv/ComputeCache")


@pytest.mark.slow
def test_an_environments_cache_path_does_not_lead_the_probes_into_that_cache(gpu_doctor, home, environment):
    (home / ".nv").touch()
    assert "Keep the cache in" in said(gpu_doctor("fix", "--yes", "--scope", "env", "--python", environment))
    assert problems(gpu_doctor.report("diagnose", "--python", environment)) == []
    assert not snapshot(home / ".cache/nv")


def test_a_line_of_the_users_between_the_markers_is_named_and_kept(doctor, home):
    said(doctor(*FIX))
    mine, bashrc = "export CUDA_CACHE_PATH=/mine\nexport CUDA_CACHE_MAXSIZE=5\n", home / ".bashrc"
    bashrc.write_text(bashrc.read_text().replace("# <<<", mine + "# <<<"))
    assert "overridden by ~/.bashrc:5 (export CUDA_CACHE_MAXSIZE=5);" in doctor.refusal(*FIX)
    assert "unset" not in said(doctor("fix", "--undo", env={"CUDA_CACHE_PATH": "/mine"}))
    assert bashrc.read_text() == mine


def test_any_variable_is_set_checked_and_taken_back(doctor, home):
    settings = {"NCCL_SHM_DISABLE": "1", "TORCHINDUCTOR_CACHE_DIR": "/it's\nhere"}
    environ = doctor.environment()
    assert [check.status for check in remedy.fix(settings, environ=environ).checks] == ["ok", "ok"]
    assert not remedy.fix(settings, environ=environ).changed
    assert remedy.undo(environ=environ | settings).commands == tuple(f"unset {name}" for name in settings)
    assert list(home.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("there", [[], [".local"], [".local", ".local/state"]])
def test_undo_leaves_the_folders_that_were_there_and_no_others(doctor, home, environment, there):
    for name in there:
        (home / name).mkdir()
    said(doctor(*FIX))
    said(doctor(*FIX, "--python", environment))
    assert "Other fixes are still in place" in said(doctor("fix", "--undo", "--scope", "shell"))
    said(doctor("fix", "--undo"))
    assert sorted(home.rglob("*")) == [home / name for name in there]


@pytest.mark.slow
def test_a_size_for_a_named_python_goes_to_its_environment(doctor, home, environment):
    assert "does not exist" in doctor.refusal(*FIX, "--python", "/nonexistent")
    said(doctor(*FIX, "--python", environment))
    assert limit_in(environment / "bin/python", doctor) == f"b'{FOUR_GIB}'"
    assert "Restored 1 file" in said(doctor("fix", "--undo", "--python", environment))
    assert list(home.iterdir()) == []
    assert "--python has no effect" in doctor(*FIX, "--python", environment, "--scope", "shell").stderr


def test_an_environment_whose_path_is_not_utf_8(doctor, tmp_path):
    environment = tmp_path / "plain"
    venv.create(environment, symlinks=True)
    environment = environment.rename(tmp_path / "caf\udce9")
    before = snapshot(environment)
    assert "takes effect" in said(doctor(*FIX, "--scope", "env", "--python", environment))
    assert recorded_limit(doctor.environment(), str(environment)) == 4 * 2**30
    said(doctor("fix", "--undo"))
    assert snapshot(environment) == before


@pytest.mark.parametrize("launcher", ["", "setsid"])
def test_a_daemon_that_the_check_starts_lives_on(doctor, home, launcher):
    daemon = "until [ -e ~/go ]; do sleep 0.05; done; echo awake && touch ~/alive"
    (home / ".bashrc").write_text(f"{launcher} sh -c '{daemon}' &\n")
    try:
        said(doctor(*FIX))
    finally:
        (home / "go").touch()
    wait_until((home / "alive").exists, 10)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_root_leaves_nothing_of_its_own_in_a_users_home(doctor, shell):
    # The user could not reach a folder below root's tmp_path.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chown(home, 1234, 5678)
        assert f"a new login {shell}." in said(doctor(*FIX, env={"HOME": home, "SHELL": shell_path(shell)}))
        assert {(path.lstat().st_uid, path.lstat().st_gid) for path in Path(home).rglob("*")} == {(1234, 5678)}


def test_ctrl_c_during_the_check_says_that_files_have_changed(doctor, home):
    (home / ".bashrc").write_text(": >~/checking; sleep 5\n")
    with doctor.start("fix", "--cache-size", "4G", env={"SHELL": shell_path("bash")}, text=True) as tool:
        wait_until((home / "checking").exists)
        tool.send_signal(signal.SIGINT)
        assert ("fix --undo" in tool.communicate()[1], tool.returncode) == (True, 130)
