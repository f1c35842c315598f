import getpass
import os
import platform
import shlex
import subprocess

import msgspec
import pytest

from support.binaries import build, old_modules
from support.documents import full_report, report
from wslgpu_doctor.compare.reports import compare_reports
from wslgpu_doctor.model import Evidence, Finding, FixResult, Host, Remedy, Report, Speedup, WorkCache
from wslgpu_doctor.plumbing.shell_syntax import command_line
from wslgpu_doctor.render.privacy import Identity, anonymous, own_identity
from wslgpu_doctor.verdict import judge

ALICE = Identity("/data/alice", "alice", "lab-gpu7.example.org")


def cleaned(text, identity=ALICE):
    return anonymous(msgspec.convert(report(subject=text), Report), identity).subject


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/alice/env/bin/python", "~/env/bin/python"),
        ("PATH=/data/alice:/data/alice/bin", "PATH=~:~/bin"),
        ("/data/alicemarie/env", "/data/alicemarie/env"),
        ("/scratch/alice/run /tmp/torchinductor_alice", "/scratch/<user>/run /tmp/torchinductor_<user>"),
        ('File "/home/bob/train.py"', 'File "~/train.py"'),
        (r"C:\Users\Bob Smith\train.py", r"~\train.py"),
        (r"\\?\C:\Users\Bob Smith\env \\pc\c$\Users\bob", r"\\?\C:\Users\<user>\env \\pc\c$\Users\<user>"),
        ("/mnt/c/Users/Bob Smith/env", "/mnt/c/Users/<user>/env"),
        ("/win/c/users/jdoe/env", "/win/c/users/<user>/env"),
        ("bob@desktop:~/work$ python", "<user>@<host>:~/work$ python"),
        ("on lab-gpu7.example.org and lab-gpu7", "on <host> and <host>"),
        ("hostname: other-box", "hostname: <host>"),
        ("node17:12:12 [0] NCCL INFO Using network", "<host>:12:12 [0] NCCL INFO Using network"),
        ("1: gpu-3.lab.edu:7:9 NCCL WARN x", "1: <host>:7:9 NCCL WARN x"),
        ("[node17:04711] *** Process", "[<host>:04711] *** Process"),
        ("[node17:4711 :0:4711] Caught signal", "[<host>:4711 :0:4711] Caught signal"),
        ("Jun 14 12:00:00 box python[812]: x", "Jun 14 12:00:00 <host> python[812]: x"),
        ("  host      : node17", "  host      : <host>"),
        (r"\\wsl$\Ubuntu\home\bob\a.log \\wsl.localhost\Ubuntu-22.04\home\bob", r"~\a.log ~"),
        ("/mnt/home/bob/a /home2/bob/a /gpfs/fs1/homes/bob/a /users/bob/a", "~/a ~/a ~/a ~/a"),
        (r"/home/CORP/bob/a /home/corp.example.com/bob/a /home/CORP\bob/a /home/b.smith/a", "~/a ~/a ~/a ~/a"),
        (
            "HF_TOKEN=abc --api-key 'a b' --max-tokens=5",
            "HF_TOKEN=<hidden> --api-key '<hidden>' --max-tokens=5",
        ),
        ("https://bob:pw@example.org/x hf_" + "q7Z" * 11, "https://<hidden>@example.org/x <hidden>"),
        ("kernel.cu:12:5: error [gpu_device.cc:1720]", "kernel.cu:12:5: error [gpu_device.cc:1720]"),
        ("/opt/app/home/page", "/opt/app/home/page"),
        ("/tmp/caf\udce9", "/tmp/caf\\udce9"),
    ],
)
def test_what_is_left_out(text, expected):
    assert cleaned(text) == expected


@pytest.mark.parametrize("name", ["gpu", "driver", "tensorflow", "cache", "error", "a", "jit"])
def test_a_name_that_is_one_of_our_words_disturbs_nothing_but_paths(name):
    before = msgspec.convert(full_report(), Report)
    after = anonymous(before, Identity("/home/x", name, name))
    assert (after.headline, after.findings, after.stages) == (before.headline, before.findings, before.stages)


def shared(command, identity=ALICE, source="diagnose"):
    findings = [{"code": "x", "severity": "info", "title": "", "remedies": [{"commands": [command]}]}]
    document = anonymous(msgspec.convert(report(findings=findings, source=source), Report), identity)
    assert anonymous(document, identity) == document
    return document.findings[0].remedies[0].commands[0]


def pasted(command, **variables):
    return subprocess.run(
        ["bash", "-c", command], env={"PATH": os.defpath, **variables}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "words",
    [
        "/data/alice/env '/data/alice/my env/bin/python' /data/alice",
        "--prefix=/data/alice/env \"/data/alice/a b\" 'X=/data/alice/a b' 'see /data/alice/a'",
        "/srv/alice/env/bin/python '/srv/alice/my env' \"/tmp/alice_cache\" /tmp/torchinductor_alice",
        "/mnt/c/Users/alice/env /mnt/home/alice/env",
        "/scratch/HOST/env",
    ],
)
def test_a_shared_command_does_what_the_real_one_does(words):
    identity = ALICE._replace(host=platform.node())
    command = "printf '%s\\n' " + words.replace("HOST", identity.host)
    public = shared(command, identity)
    assert "alice" not in public and f"/{identity.host}/" not in public
    assert pasted(public, HOME="/data/alice", USER="alice").stdout == pasted(command).stdout != ""


def test_a_command_names_the_user_where_no_variable_does(monkeypatch):
    for name in ("USER", "LOGNAME", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    command = f"echo /srv/{getpass.getuser()}/env"
    assert pasted(shared(command, own_identity())).stdout == pasted(command).stdout


@pytest.mark.parametrize("path", ["/home/bob/env", "/home/bob/my env", "/mnt/c/Users/bob/my env"])
def test_another_users_folder_is_asked_for_and_never_taken_for_ones_own(path):
    command = shared(shlex.join(["echo", path]))
    assert "bob" not in command
    assert "OWNER" in pasted(command).stderr
    assert pasted(command, OWNER="bob").stdout == path + "\n"


def test_roots_own_folder_stays_as_it_is_under_another_home():
    root = Identity("/tmp/elsewhere", "root", "box", "$(id -un)")
    command = "X=/root/.cache/x ls '/root/my env' /root"
    assert shared(command, root) == command
    assert shared("ls /root/.cache", root._replace(home="/root")) == "ls ~/.cache"


def test_the_home_in_a_log_is_its_writers_own():
    assert shared("ls '/home/bob/my env'", source="analyze") == "ls ~/'my env'"


@pytest.mark.slow
@pytest.mark.parametrize("format", ["text", "json", "markdown", "html", "chrome"])
def test_no_saved_format_names_the_user_or_a_secret(gpu_doctor, home, tmp_path, format):
    host = platform.node()
    library = build(home / getpass.getuser() / host / "libold.so", old_modules())
    variables = {"API_TOKEN": "s3cret", "CUDA_CACHE_PATH": home / "cache", "USER": getpass.getuser()}
    gpu_doctor("diagnose", "--library", library, "-v", "--format", format, "-o", "saved", env=variables)
    saved = (tmp_path / "saved").read_text()
    assert "libold.so" in saved
    for private in (str(home), f"/{getpass.getuser()}/", f"/{host}/", "s3cret", "API_TOKEN"):
        assert private not in saved


@pytest.mark.parametrize(
    ("shell", "expected"),
    [
        ("powershell", r'& "$HOME\env\python.exe" -c "import torch" "C:\Users\<user>\a" "D:\${env:USERNAME}\b"'),
        ("cmd", r'"%USERPROFILE%\env\python.exe" -c "import torch" "C:\Users\<user>\a" "D:\%USERNAME%\b"'),
    ],
)
@pytest.mark.parametrize("user", ["alice", "Taro 山田"])
def test_a_saved_windows_command_names_no_one(shell, expected, user):
    words = [rf"c:\users\{user}\env\python.exe", "-c", "import torch", r"C:\Users\bob\a", rf"D:\{user}\b"]
    remedy = Remedy(commands=(command_line(words, shell),))
    before = msgspec.structs.replace(
        msgspec.convert(report(), Report),
        host=Host(platform="windows", shell=shell),
        findings=(Finding(code="probe-failed", severity="error", title="", remedies=(remedy,)),),
    )
    after = anonymous(before, Identity(rf"C:\Users\{user}", user, "DESKTOP-1"))
    assert after.findings[0].remedies[0].commands == (expected,)


def test_the_tools_own_titles_keep_the_options_that_they_name():
    cache = WorkCache(name="bytecode", state="off", folders=("/env/torch",))
    title = judge(Evidence(source="diagnose", caches=(cache,))).findings[0].title
    assert "or -B keeps Python from saving it" in title


@pytest.mark.parametrize(
    ("shell", "identity", "line", "expected"),
    [
        ("sh", ALICE, "X=/scratch/alice/c COMMAND", 'X=/scratch/"$USER"/c COMMAND'),
        ("cmd", Identity(r"C:\Users\bob", "bob", "pc"), r'set "X=C:\Users\bob\c"', r'set "X=%USERPROFILE%\c"'),
    ],
)
def test_the_commands_of_speedup_can_still_be_pasted(shell, identity, line, expected):
    kept = FixResult(with_trade_offs=line)
    speedup = Speedup(starts=1, kept=kept, offer=Remedy(text="", commands=(line,)), shell=shell)
    plain = msgspec.convert(report([("run", 1)]), Report)
    cleaned = anonymous(msgspec.structs.replace(compare_reports(plain, plain), speedup=speedup), identity).speedup
    assert (cleaned.kept.with_trade_offs, *cleaned.offer.commands) == (expected, expected)
