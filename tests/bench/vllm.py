"""A real vLLM on a real GPU: its breakdown, `run`, a new container, and the trade-offs that the tool advises.

It needs `vllm` on PATH, and VLLM_MODEL. PARTS may name some of the parts below, and KEEP a folder for the logs.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from bench.harness import DOCTOR, Figure, Unavailable, drop_from_page_cache
from support.real_gpu import has_gpu
from support.vllm_server import Server
from support.waiting import wait_until

STATED = {"torch-compile": r"torch\.compile took ([\d.]+) s in", "graph-capture": r"capturing finished in (\d+) secs"}
NOBODY = 65534
OTHER_VERSION = (
    ("_version.py", r"'\d+\.\d+\.\d+'", "'0.1.0'"),
    ("model_executor/models/llama.py", r"self\.act_fn\(x\)", "-self.act_fn(x)"),
)
ENLARGING = """\
import sys, torch, transformers
shape = dict(hidden_size=3072, intermediate_size=8192, num_attention_heads=24, num_key_value_heads=8, head_dim=128)
config = transformers.AutoConfig.from_pretrained(sys.argv[1], **shape)
with torch.device("cuda"):
    model = transformers.AutoModelForCausalLM.from_config(config).to(torch.bfloat16)
model.save_pretrained(sys.argv[1], max_shard_size="2GB")
"""


def vllms_python():
    return Path(shutil.which("vllm")).read_text().partition("\n")[0][2:]


def doctor(server, *arguments):
    return subprocess.check_output([*DOCTOR, *arguments], env=server.environ, cwd=server.folder, text=True)


def traced(server, *options):
    path = server.folder / f"start-{server.starts + 1}.json"
    status = server.popen([*DOCTOR, "trace", "--until-ready", *options, "-o", path, "--", *server.command()]).wait()
    return status, json.loads(path.read_text())


def breakdown(folder):
    server = Server(folder)
    for start in ("first", "second", "third"):
        status, report = traced(server, "--expect-cached")
        print(f"  {start} start: exit {status}; {report['headline']}")
        assert status == (start != "third")
        for cause, pattern in STATED.items():
            stated = sum(map(float, re.findall(pattern, server.log.read_text())))
            ours = sum(stall["seconds"] for stall in report["stalls"] if stall["cause"] == cause)
            if stated >= 1:
                # The log gives the capture in whole seconds.
                off = max(abs(ours - stated) - 0.5 * (cause == "graph-capture"), 0)
                yield Figure(f"{cause} of {ours:.1f} s, {start} start, off by", off, stated, 0.1, "s", "in its log")


def wait_for_spare(server):
    wait_until(lambda: not re.search("is importing|comes when", time.sleep(1) or doctor(server, "run", "--list")), 200)
    # A spare tidies its memory for a moment after its last import.
    time.sleep(2)


def repeated(folder):
    server, under = Server(folder), (*DOCTOR, "run", "--")
    with server.serving(under=under) as first:
        # A spare is made beside a server that runs.
        wait_for_spare(server)
    seconds, answers = [], []
    for _ in range(2):
        wait_for_spare(server)
        print(doctor(server, "run", "--list"))
        with server.serving(under=under) as ready:
            seconds.append(ready)
            answers.append(server.answers())
            if len(seconds) == 2:
                print(doctor(server, "run", "--list", "--stop"))
                speed = server.tokens_per_second(1, rounds=12)
    with server.serving() as plain:
        assert answers == [server.answers()] * 2
        plain_speed = server.tokens_per_second(1, rounds=12)
    print(f"  the first start took {first:.1f} s")
    yield Figure("second start under run", seconds[0], plain, 0.5, baseline_name="plain, with all caches filled")
    yield Figure("second start under run", seconds[0], seconds[1], 1.1, baseline_name="for the third")
    yield Figure("serving after a plain start", plain_speed, speed, 1.05, "tokens/s", "under run")


def with_volume(folder, name, **variables):
    server = Server(folder / name, **variables)
    lines = doctor(server, "fix", "--print", "--cache-dir", folder / "volume", "--python", vllms_python()).splitlines()
    server.environ |= dict(shlex.split(line)[1].split("=", 1) for line in lines if line.startswith("export "))
    return server


def container(folder):
    """A new home, temporary folder and user, with the caches where they were."""
    if os.geteuid():
        raise Unavailable("only root can start it as another user")
    filling = with_volume(folder, "filling")
    with filling.serving():
        answers = filling.answers()
    with filling.serving() as warm:
        pass
    new = with_volume(folder, "new", USER="nobody", LOGNAME="nobody")
    folder.chmod(0o755)
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder / "volume", new.folder], check=True)
    with new.serving(user=NOBODY, group=NOBODY, extra_groups=[]) as ready:
        assert new.answers() == answers
    yield Figure("in a new container", ready, warm, 1.1, baseline_name="warm")
    status, report = traced(with_volume(folder, "verifying"), "--expect-cached")
    assert status == 0, report["headline"]


def other_version(folder):
    """The cache is filled by a vLLM with another version number, whose model computes something else."""
    finding = "import importlib.util; print(importlib.util.find_spec('vllm').submodule_search_locations[0])"
    other = folder / "site-packages/vllm"
    shutil.copytree(subprocess.check_output([vllms_python(), "-c", finding], text=True).strip(), other)
    for name, old, new in OTHER_VERSION:
        text, count = re.subn(old, new, (other / name).read_text())
        assert count
        (other / name).write_text(text)
    old = with_volume(folder, "old", PYTHONPATH=f"{other.parent}:{os.environ.get('PYTHONPATH', '')}")
    with old.serving():
        wrong = old.answers()
    new = with_volume(folder, "new")
    with new.serving():
        answers = new.answers()
    # Compiled code may round otherwise, so the reference is compiled too.
    reference = Server(folder / "reference")
    with reference.serving():
        right = reference.answers()
    assert wrong != right
    yield Figure(
        "answers that differ, on another version's cache", sum(map(str.__ne__, answers, right)), len(right), 0, ""
    )


def trade_off(*options):
    def part(folder):
        server = Server(folder, TRITON_CACHE_DIR=f"{folder}/triton")
        with server.serving(*options) as first:
            pass
        with server.serving(*options) as warm:
            speeds = [f"{server.tokens_per_second(clients):.0f} for {clients}" for clients in (1, 64)]
        print(
            f"  {' '.join(options) or 'default'}: first {first:.1f} s, warm {warm:.1f} s; tokens/s: {', '.join(speeds)}"
        )
        return ()

    return part


def load_strategies(folder):
    """A model of 6 GB that is not in the page cache."""
    model = shutil.copytree(os.environ["VLLM_MODEL"], folder / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    subprocess.run([vllms_python(), "-c", ENLARGING, model], check=True)
    os.sync()
    server, answers = Server(folder, VLLM_MODEL=str(model)), []
    for strategy in ("lazy", "lazy", "prefetch", "eager"):
        drop_from_page_cache(model.glob("*.safetensors"))
        options = ("--enforce-eager", "--no-enable-flashinfer-autotune", f"--safetensors-load-strategy={strategy}")
        with server.serving(*options) as ready:
            answers.append(server.answers())
        print(f"  {strategy}: ready in {ready:.1f} s;", *re.findall("Loading weights took .*", server.log.read_text()))
    yield Figure("strategies whose answers differ", len(answers) - answers.count(answers[0]), len(answers), 0, "")


PARTS = {
    "breakdown": breakdown,
    "run": repeated,
    "container": container,
    "other-version": other_version,
    "load-strategies": load_strategies,
    "default": trade_off(),
    "eager": trade_off("--enforce-eager"),
    "fewer-graphs": trade_off("--max-cudagraph-capture-size=16"),
}


def figures():
    if not (has_gpu() and shutil.which("vllm") and "VLLM_MODEL" in os.environ):
        raise Unavailable("needs a GPU, vllm and VLLM_MODEL")
    for name in os.environ.get("PARTS", "").split() or PARTS:
        with tempfile.TemporaryDirectory(dir=os.environ.get("KEEP")) as folder:
            try:
                yield from PARTS[name](Path(folder))
            finally:
                for file in Path(folder).glob("**/start-*.*") if "KEEP" in os.environ else ():
                    shutil.copy(file, Path(os.environ["KEEP"], f"{name}-{file.parent.name}-{file.name}"))
