"""A spare as a guest: signals, failures, its end, and what it leaves on the disk."""

import contextlib
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from support.awkward_programs import COMMAND, LAZY, SETS_ITS_ARGUMENTS, SLOW, part
from support.doctor import REPOSITORY
from support.environments import write
from support.slow_starts import slow_mount
from support.waiting import wait_until
from wslgpu_doctor.launcher.history import History
from wslgpu_doctor.launcher.spares import spares_of
from wslgpu_doctor.probes.spare.doubts import _first_doubt
from wslgpu_doctor.probes.spare.linux import available_memory

MAIN = ("python", "main.py")
WAITING = """\
import heavy, os, signal, sys, time
caught = []
signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
print(os.getpid(), flush=True)
if sys.argv[1:]:
    sys.stdin.readline()
    time.sleep(0.5)
    print(len(caught))
"""


def processes_in(project):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] * (process.cwd() == str(project.folder))
    return found


@contextlib.contextmanager
def served(project, **options):
    project.write({"main.py": WAITING})
    assert project.learn(*MAIN)
    with project.doctor.start("run", "--", *MAIN, "wait", stdin=subprocess.PIPE, **options) as tool:
        program = psutil.Process(int(tool.stdout.readline()))
        assert program.pid != tool.pid
        yield tool, program


@pytest.mark.sampled
@pytest.mark.parametrize("group", [{"start_new_session": True}, {"preexec_fn": os.setpgrp}], ids=["session", "group"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_comes_once_however_it_is_sent(project, group, send):
    with served(project, **group) as (tool, _):
        send(tool.pid, signal.SIGUSR1)
        assert tool.communicate(b"\n") == (b"1\n", b"")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGHUP])
def test_what_kills_the_launcher_kills_the_program(project, number):
    with served(project) as (tool, program):
        tool.send_signal(number)
        assert tool.wait() == -number
        wait_until(lambda: not program.is_running())
    assert project.spare() and project.run(*MAIN).returncode == 0


def test_a_start_from_a_spare_is_counted_once_from_its_beginning(project):
    with served(project) as (tool, _):
        assert "2, 1 from a spare" in project.doctor("run", "--list").stdout
        tool.communicate(b"\n")
    assert "2, 1 from a spare" in project.doctor("run", "--list").stdout


def test_the_program_outlives_its_keeper_and_a_stop(project):
    with served(project) as (tool, program):
        project.doctor("run", "--stop")
        program.parent().kill()
        assert tool.communicate(b"\n")[0] == b"0\n"
        assert tool.returncode == 1


def test_ps_shows_a_waiting_spare_as_ours_and_a_running_one_as_the_program(project):
    project.write({"a_long_enough_name.py": "import heavy; print(open('/proc/self/cmdline').read())"})
    command = ("python", "a_long_enough_name.py", "secret")
    assert psutil.Process(project.learn(*command).pid).cmdline()[:2] == ["wslgpu-doctor", "spare"]
    assert (project.run(*command).stdout, project.last_start) == (project.plain(*command).stdout, "spare")


@pytest.mark.parametrize("victim", ["spare", "keeper"])
def test_a_killed_spare_means_a_plain_start(project, victim):
    spare = psutil.Process(project.learn(*MAIN).pid)
    (spare if victim == "spare" else spare.parent()).kill()
    wait_until(lambda: not spare.is_running() or spare.status() == psutil.STATUS_ZOMBIE)
    assert (project.run(*MAIN).stdout, project.last_start == "spare") == ("done\n", False)


@pytest.mark.parametrize("changed", [None, 0, 3, *range(7, 20)])
def test_a_slow_check_is_shared_by_threads_and_misses_no_file(changed):
    threads = set()

    def about(path, _):
        time.sleep(0.01)
        threads.add(threading.get_ident())
        return "changed" * (path == changed)

    assert _first_doubt(about, [(path, None) for path in range(20)]) == "changed" * (changed is not None)
    assert len(threads) > 1 or changed in (0, 3)


@pytest.mark.slow
def test_packages_on_a_network_share_are_checked(project, tmp_path, torch_python):
    packages = tmp_path / "share/site-packages"
    for number in range(30):
        write(packages / f"part{number}.py", f"import time; time.sleep(0.01); value = {number}")
    project.write({"main.py": f"import {', '.join(f'part{number}' for number in range(30))}\nprint(part29.value)"})
    with slow_mount(torch_python, packages.parent, tmp_path / "mount", 1e9, latency=0.005) as mounted:
        if not mounted:
            pytest.skip("needs FUSE")
        variables = {"PYTHONPATH": tmp_path / "mount/site-packages"}
        project.learn(*MAIN, env=variables)
        # The kernel keeps the mount's answers for a second.
        time.sleep(1.5)
        assert (project.run(*MAIN, env=variables).stdout, project.last_start) == ("29\n", "spare")
        project.spare()
        write(packages / "part29.py", "value = 'new'")
        time.sleep(1.5)
        assert (project.run(*MAIN, env=variables).stdout, project.last_start) == ("new\n", "part29.py has changed")
        project.close()


def test_each_start_has_its_own_random_numbers_and_hash_seed(project):
    project.write(
        {
            "site/heavy/__init__.py": SLOW + "import random",
            "main.py": "import heavy; print(hash('a'), heavy.random.random())",
        }
    )
    printed = []
    for _ in range(4):
        printed += project.run(*MAIN).stdout.split()
        project.spare()
    assert (len(set(printed)), project.history.totals[:2]) == (8, (4, 3))


@pytest.mark.slow
def test_runs_at_once_each_run_once_and_leave_one_spare(project):
    project.write({"main.py": "import heavy, sys; open('log', 'a').write(sys.argv[1])"})
    project.learn(*MAIN, "-")
    tools = [project.doctor.start("run", "--", *MAIN, number) for number in range(8)]
    assert [tool.communicate() for tool in tools] == [(b"", b"")] * 8
    assert sorted((project.folder / "log").read_text()) == list("01234567")
    wait_until(lambda: project.spare() and len(processes_in(project)) == 2)


def test_a_start_that_comes_while_the_spare_imports_takes_it(project):
    project.write(
        {"site/heavy/__init__.py": SLOW * 10, "site/more.py": SLOW, "main.py": "import heavy, more; print(more)"}
    )
    first = project.run(*MAIN)
    assert (project.run(*MAIN).stdout, project.last_start) == (first.stdout, "spare")


@pytest.mark.slow
def test_a_long_run_has_its_spare_before_it_ends(project):
    project.write({"main.py": "import heavy; print(flush=True); input()"})
    with project.doctor.start("run", "--", *MAIN, stdin=subprocess.PIPE) as tool:
        tool.stdout.readline()
        assert project.spare().state == "ready"
        tool.communicate(b"\n")


@pytest.mark.slow
def test_a_long_import_is_not_taken_for_the_end_of_the_start(project):
    """Its parent package is done at once, and then nothing ends for over 10 s."""
    project.write({"site/heavy/part.py": "import time; time.sleep(13)", "main.py": "import heavy.part"})
    project.learn(*MAIN)
    project.run(*MAIN)
    assert project.history.totals.saved_seconds > 10


@pytest.mark.parametrize("python", [None, pytest.param("newest_python", marks=pytest.mark.slow)])
@pytest.mark.parametrize("asking", ["os.path.exists(file)", "pathlib.Path(file).exists()"])
def test_an_installed_file_that_only_has_to_exist_is_checked_by_its_folder(make_project, request, python, asking):
    """transformers has importlib.metadata ask for every file of every package."""
    project = make_project(request.getfixturevalue(python) if python else sys.executable)
    heavy = f"import os, pathlib\nfile = __path__[0] + '/../other/data/a.txt'\nFOUND = {asking}\n"
    files = {"site/heavy/__init__.py": SLOW + heavy, "main.py": "import heavy; print(heavy.FOUND)"}
    project.write({**files, "site/other/data/a.txt": ""})
    project.learn(*MAIN)
    project.write({"site/other/data/a.txt": "new"})
    assert (project.run(*MAIN).stdout, project.last_start) == ("True\n", "spare")
    project.spare()
    (project.site / "other/data/a.txt").unlink()
    assert (project.run(*MAIN).stdout, project.last_start) == ("False\n", "other/data/a.txt was added or removed")


def test_a_project_is_not_taken_for_an_installed_package_by_the_name_of_its_folder(project):
    folder = project.folder / "my-packages/app"
    project.write({"site/heavy/__init__.py": SLOW + "import os; FOUND = os.path.exists('.env')"})
    project.write({"my-packages/app/main.py": "import heavy; print(heavy.FOUND)"})
    project.learn(*MAIN, cwd=folder)
    (folder / ".env").touch()
    assert project.run(*MAIN, cwd=folder).stdout == "True\n"
    assert project.last_start == ".env has changed"


def test_an_installed_link_is_followed_to_see_whether_it_exists(project):
    # Importing the part lists the link's folder.
    heavy = "import os, heavy.part; FOUND = os.path.exists(__path__[0] + '/link')"
    project.write({"site/heavy/__init__.py": SLOW + heavy, "site/heavy/part.py": ""})
    project.write({"main.py": "import heavy; print(heavy.FOUND)"})
    (project.site / "heavy/link").symlink_to(project.folder / "target")
    project.learn(*MAIN)
    (project.folder / "target").touch()
    assert project.run(*MAIN).stdout == "True\n"
    assert project.last_start == "heavy/link has changed"


@pytest.mark.slow
def test_an_installed_commands_spare_follows_whether_its_arguments_change(project):
    files = {"site/heavy/__init__.py": SLOW * 8 + LAZY, **part(SLOW * 4 + "VALUE = 1")}
    project.write({"bin/tool": COMMAND, "site/heavy/cli.py": SETS_ITS_ARGUMENTS, **files})
    starts = []
    for value in "abbbcd":
        assert project.learn("tool", f"MODE={value}")
        starts.append((project.last_start == "spare", "heavy.part" not in project.history.last("spare")))
    # Whether each start had a spare, and whether the next spare holds the late import.
    assert starts == [(False, False), (True, False), (True, True), (True, True), (False, False), (True, False)]


def test_a_start_that_imports_much_itself_says_so_with_the_costliest_reason(project):
    packages = {"site/writer.py": "open('note', 'w').close()", "site/large.py": SLOW * 6}
    project.write({**packages, "main.py": "import heavy, writer, sys\nsys.settrace(lambda *_: None)\nimport large"})
    for _ in range(2):
        project.learn(*MAIN)
    screen = " ".join(project.doctor("run", "--list").stdout.split())
    left = re.search(r"from a spare: saved \S+ s; (\S+) s of imports could not be made ahead", screen)[1]
    assert f"{left} s of imports are left to the program, because import large runs under a debugger" in screen
    assert float(left) >= 0.9


def test_the_list_begins_with_the_latest_start(project):
    project.write({"other.py": ""})
    project.learn(*MAIN)
    # Starts are noted to the second.
    time.sleep(1)
    project.run("python", "other.py")
    wait_until(lambda: "other.py" in project.doctor("run", "--list").stdout)
    screen = project.doctor("run", "--list", "--stop").stdout
    assert screen.index("other.py") < screen.index("main.py")


def test_a_start_that_ends_early_does_not_cost_the_next_its_spare(project):
    project.write({"main.py": "import argparse\nargparse.ArgumentParser().parse_args()\nimport heavy"})
    project.learn(*MAIN)
    assert project.learn(*MAIN, "--help")


@pytest.mark.sampled
@pytest.mark.parametrize("command", [("run", "--stop"), ("fix", "--undo")], ids=" ".join)
def test_spares_are_ended_on_request(project, command):
    project.learn(*MAIN)
    assert "Ended 1 spare" in project.doctor(*command).stdout
    wait_until(lambda: not processes_in(project))
    assert [path.suffix for path in project.history.path.parent.iterdir() if path.suffix != ".cures"] == [""]


def test_a_spare_ends_when_it_is_idle_and_takes_its_temporary_files(project, scratch):
    project.write({"site/heavy/__init__.py": SLOW + "import tempfile; FOLDER = tempfile.TemporaryDirectory()"})
    project.run(*MAIN, env={"WSLGPU_DOCTOR_SPARE_SECONDS": "2"})
    wait_until(lambda: list(scratch.iterdir()))
    wait_until(lambda: not processes_in(project))
    assert (list(scratch.iterdir()), "idle time" in project.doctor("run", "--list").stdout) == ([], True)


@pytest.mark.sampled
@pytest.mark.parametrize("variable", ["CI=true", "SLURM_JOB_ID=7", "PBS_JOBID=7.a", "WSLGPU_DOCTOR_SPARE_SECONDS=0"])
def test_none_is_left_in_ci_or_a_batch_job(project, variable):
    name, value = variable.split("=")
    assert project.run(*MAIN, env={name: value}).stdout == "done\n"
    assert (spares_of(project.history), name in project.last_start) == ([], True)
    wait_until(lambda: not processes_in(project))


def test_their_number_is_bounded(project):
    def all_are_ready():
        """`learn` waits for the latest history, which may be that of a spare that has just made room."""
        histories = History.all_in(project.history.path.parent)
        return all(spare.state == "ready" for each in histories for spare in spares_of(each))

    for number in range(5):
        project.write({f"main{number}.py": "import heavy"})
        project.learn("python", f"main{number}.py")
        wait_until(all_are_ready)
    # This one's spare comes to nothing, and so takes no other's place.
    project.write({"site/writer.py": SLOW + "open('note', 'w').close()", "refused.py": "import writer"})
    assert not project.learn("python", "refused.py")
    wait_until(lambda: all_are_ready() and len(processes_in(project)) == 6)
    histories = History.all_in(project.history.path.parent)
    assert sorted(each.last("command")[1] for each in histories if spares_of(each)) == [
        f"main{n}.py" for n in (2, 3, 4)
    ]


def test_a_spare_gives_way_when_memory_runs_short(project, tmp_path):
    """In a mount namespace, /proc/meminfo can be a file of ours."""
    memory = tmp_path / "meminfo"
    shutil.copy("/proc/meminfo", memory)
    mounting = ["unshare", "--mount", "sh", "-c", f'mount --bind {memory} /proc/meminfo && exec "$@"', "-"]
    if project.plain(*mounting, "true").returncode:
        pytest.skip("needs a mount namespace")
    project.plain(*mounting, sys.executable, "-m", "wslgpu_doctor", "run", "--", *MAIN)
    assert Path(f"/proc/{project.spare().pid}/oom_score_adj").read_text() == "1000\n"
    with memory.open("r+") as file:
        file.write("MemAvailable: 100 kB\n")
    wait_until(lambda: not processes_in(project))
    assert "memory ran short" in project.notes


def test_the_free_memory_is_that_of_the_tightest_control_group(tmp_path):
    for name, text in {
        "proc/meminfo": "MemTotal: 900 kB\nMemAvailable: 800 kB\n",
        "proc/self/cgroup": "0::/jobs/one\n",
        "sys/fs/cgroup/jobs/memory.max": "500000\n",
        "sys/fs/cgroup/jobs/memory.stat": "anon 200000\nfile 290000\n",
        "sys/fs/cgroup/jobs/one/memory.max": "max\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(str(tmp_path)) == 300000


def test_a_spare_never_holds_the_gpu(project):
    if not os.path.exists("/dev/nvidiactl") and subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    project.write({"site/heavy/__init__.py": SLOW + "DEVICE = open('/dev/nvidiactl')"})
    script = 'mount -t tmpfs none /dev && mknod /dev/null c 1 3 && mknod /dev/nvidiactl c 1 3 && exec "$@"'
    done = project.plain(
        "unshare", "--mount", "sh", "-c", script, "-", sys.executable, "-m", "wslgpu_doctor", "run", "--", *MAIN
    )
    assert (done.stdout, project.spare(), "import heavy opens the GPU" in project.notes) == ("done\n", None, True)


@pytest.mark.parametrize(("forbidden", "count"), [("", 1), ("1", 0)])
def test_the_hand_over_keeps_its_bytecode_unless_that_is_forbidden(project, tmp_path, forbidden, count):
    """The program's Python may not be the tool's, and would compile it at every start."""
    project.doctor.environ |= {"PYTHONPYCACHEPREFIX": tmp_path / "bytecode", "PYTHONDONTWRITEBYTECODE": forbidden}
    assert project.learn(*MAIN)
    assert len(list(tmp_path.glob("bytecode/**/spare/handover.*.pyc"))) == count


def test_nothing_secret_is_stored_and_all_is_private(project, home):
    secret = "hf_kq7Vz2mXw9Rt4LbN8sYdQ"
    project.write(
        {
            "main.py": f"import os\nos.environ['KEY'] = '{secret}'\nimport heavy",
            "site/heavy/__init__.py": SLOW + "import os; os.getenv('TOKEN')",
        }
    )
    for token in (secret, secret, secret + "x"):
        project.learn("env", f"OTHER={token}", *MAIN, "--token", token, env={"TOKEN": token, "MY_CACHE_KEY": token})
    assert project.history.totals[:2] == (3, 1)
    paths = [path for path in home.rglob("*") if "wslgpu-doctor" in str(path)]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert [path for path in paths if path.is_file() and b"kq7Vz" in path.read_bytes()] == []
    assert "kq7Vz" not in project.doctor("run", "--list").stdout


def test_a_folder_that_others_can_reach_is_not_used(project):
    project.learn(*MAIN)
    (folder := project.history.path.parent).chmod(0o777)
    done = project.run(*MAIN)
    assert (done.stdout, "not a private folder" in done.stderr, project.history.totals[:2]) == ("done\n", True, (1, 0))
    folder.chmod(0o700)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_user_is_not_answered(project):
    project.learn(*MAIN)
    (address,) = project.history.path.parent.glob("*.socket")
    address.chmod(0o777)
    reachable = os.open(address, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as client:
        os.seteuid(65534)
        try:
            client.connect(f"/proc/self/fd/{reachable}")
        finally:
            os.seteuid(0)
            os.close(reachable)
        client.settimeout(5)
        assert client.recv(9) == b""
    assert project.spare().state == "ready"


@pytest.mark.slow
def test_a_damaged_history_costs_only_its_figures(project):
    project.learn(*MAIN)
    generator, folder = random.Random(0), project.history.path.parent
    whole = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    names = ("command", "allow", "files", "served", "gain", "totals", "folder", "python", "plain", "spare", "start")
    values = ("[[1, 2], {}, null]", '["a", "b", "c"]', '"\\u0000\\u001b[2J"', "[]", "[NaN, 1, 1]", '[["\\u0000", 1]]')
    wrong = [f'{{"name": "{name}", "value": {value}}}\n'.encode() for value in values for name in names]
    for damage in (
        lambda data: data[: len(data) // 2],
        lambda _: generator.randbytes(3000),
        lambda _: b'[{"LD_PRELOAD": "/none.so"}, {}]',
        *(lambda data, at=at: data + b"".join(wrong[at : at + len(names)]) for at in range(0, len(wrong), len(names))),
    ):
        for path, data in whole.items():
            path.write_bytes(damage(data))
        listing, done = project.doctor("run", "--list"), project.run("env", *MAIN)
        assert (listing.returncode, listing.stderr, "\x1b" in listing.stdout) == (0, "", False)
        assert (done.stdout, done.stderr, project.run(*MAIN).stdout) == ("done\n", "", "done\n")


def test_a_long_history_is_folded_into_its_totals(project):
    project.learn(*MAIN)
    history = project.history
    for _ in range(1000):
        history.add(start=1, gain=[1, 3, 2])
    project.write({"main.py": "import heavy, time; time.sleep(2)"})
    project.run(*MAIN)
    wait_until(lambda: project.history.path.stat().st_size < 5000)
    assert (project.history.totals[:2], project.history.last("command")) == ((1002, 1001), list(MAIN))


def test_a_trimmed_history_still_tells_how_the_last_start_went(project):
    project.run("true")
    wait_until(lambda: not processes_in(project))
    history = project.history
    for _ in range(1000):
        history.add(start=1, plain="old", served=[1, 2], gain=[1, 2, 1])
    history.add(start=2, plain="a package has changed")
    history.trim()
    screen = project.doctor("run", "--list").stdout
    assert history.path.stat().st_size < 5000
    assert "1002, 1000 from a spare" in screen and "plain: a package has changed" in screen


def test_a_trim_after_a_start_from_a_spare_does_not_change_the_list(project):
    project.run("true")
    wait_until(lambda: not processes_in(project))
    history = project.history
    for _ in range(1000):
        history.add(start=1, served=[1, 2], gain=[1, 9, 8])
    before = project.doctor("run", "--list").stdout
    history.trim()
    assert history.path.stat().st_size < 5000
    assert "1001, 1000 from a spare" in before and project.doctor("run", "--list").stdout == before


def test_log_records_count_their_time_from_the_programs_import(project):
    record = "record = logging.makeLogRecord({}); print(record.created - record.relativeCreated / 1000 >= began)"
    project.write({"site/heavy/__init__.py": SLOW + "import logging"})
    project.write({"main.py": f"import time; began = time.time() - 0.001\nimport heavy, logging\n{record}"})
    project.learn(*MAIN)
    assert (project.run(*MAIN).stdout, project.last_start) == ("True\n", "spare")


def test_the_first_format_of_the_history_opens_whole(project):
    project.run("true")
    wait_until(lambda: not processes_in(project))
    shutil.copyfile(REPOSITORY / "tests/data/run-history-1", project.history.path)
    assert len(project.history.facts) == 12
    assert project.doctor("run", "--list").stdout.splitlines()[2:] == [
        "python train.py  in /srv/project",
        "  Starts      42, 39 from a spare; 206 s saved",
        "  Last start  from a spare: imports ready in 0.2 s; a plain start took 6.0 s",
        "  Spare       none: it ended after its idle time",
        "  Trade-offs  network-wait",
    ]
