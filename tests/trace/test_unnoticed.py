"""A traced program must behave as it does in a plain run."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.doctor import COMMAND, REPOSITORY, finding, stage

# The oldest that the hook serves, where .ci/run has built it.
PYTHONS = [sys.executable, *map(str, REPOSITORY.glob(".envs/legacy/bin/python"))]
SELF_PORTRAIT = """\
import os, sys
print(sys.argv, sys.path, __file__, sorted(globals()), sys.stdin.read())
print(sorted(sys.modules), sorted(sys.path_importer_cache), sys.gettrace(), sys.getprofile(), len(sys.meta_path))
print(sorted(set(os.environ) - set(["PYTHONPATH"])), os.open(os.devnull, os.O_RDONLY))
sys.stdout.flush()
os.write(1, b"\\xff\\x00\\r\\x1b[K\\n")
import torch
"""
# Every call that the hook taps, in miniature.
TORCH = """\
import warnings
class cuda:
    @staticmethod
    def is_initialized(): return False
class autograd: pass
class nn:
    class Module(object):
        def __call__(self):
            warnings.warn("names the caller", stacklevel=2)
            raise ValueError("in the forward pass")
"""
WORKERS = """\
import atexit, multiprocessing, pickle, sys
class Setting: pass
def work(number): return number * number, sys.path
if __name__ == "__main__":
    atexit.register(lambda: print(len(pickle.dumps(Setting()))))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(work, range(3)), flush=True)
"""


@pytest.fixture
def same(doctor, tmp_path):
    def same(*command, env=None, **options):
        environ = doctor.environment(env)
        plain = subprocess.run(command, env=environ, cwd=tmp_path, capture_output=True, **options)
        watched = doctor("trace", "-o", "report.json", "--", *command, env=env, text=False, **options)
        # A crowded machine may be slow enough to be remarked on.
        own = b"".join(line for line in watched.stderr.splitlines(True) if not line.startswith(b"wslgpu-doctor: "))
        assert (watched.stdout, own, watched.returncode) == (plain.stdout, plain.stderr, plain.returncode)
        return plain

    return same


@pytest.mark.sampled
@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: Path(path).parents[1].name)
def test_every_python_sees_the_same_world(same, write, python):
    write("torch/__init__.py", TORCH)
    script = write("train.py", SELF_PORTRAIT + "torch.nn.Module()()\n")
    plain = same(python, script.name, "-v", "--", "a b", "", input=b"typed", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert b"train.py:8: UserWarning" in plain.stderr
    assert plain.stderr.endswith(b"ValueError: in the forward pass\n")


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: Path(path).parents[1].name)
def test_an_existing_sitecustomize_runs_and_a_failed_import_reads_the_same(same, write, tmp_path, python):
    write("site/sitecustomize.py", "import sys\nsys.customised = getattr(sys, 'customised', '') + __name__\n")
    write("torch/__init__.py", "import missing_dependency")
    script = write(
        "train.py",
        "import sitecustomize, sys\nprint([sys.customised, sitecustomize.__file__, sys.path])\nimport torch\n",
    )
    plain = same(python, script, env={"PYTHONPATH": tmp_path / "site", "PYTHONDONTWRITEBYTECODE": "1"})
    assert plain.stdout.startswith(b"['sitecustomize', ")


def test_workers_of_every_kind(same, write):
    assert same(sys.executable, write("train.py", WORKERS)).returncode == 0


@pytest.mark.sampled
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGPIPE])
def test_death_by_a_signal(same, number):
    assert same("sh", "-c", f"ulimit -c 0; kill -{number} $$").returncode == -number


def test_the_c_locale_and_inherited_descriptors_reach_the_program(same, tmp_path):
    with (tmp_path / "extra").open("w") as extra:
        code = f"echo ${{LC_CTYPE-unset}}; readlink /proc/self/fd/{extra.fileno()}; grep SigIgn /proc/self/status"
        assert b"extra" in same("sh", "-c", code, env={"LANG": None}, pass_fds=[extra.fileno()]).stdout


def test_merged_streams_keep_their_order(doctor):
    code = "for n in $(seq 300); do echo out $n; echo err $n >&2; done"
    with doctor.start("trace", "-o", "report.json", "sh", "-c", code, stderr=subprocess.STDOUT) as tool:
        assert tool.stdout.read().decode() == "".join(f"out {n}\nerr {n}\n" for n in range(1, 301))


def test_a_reader_that_leaves_ends_the_program_as_a_pipe_would(doctor):
    with doctor.start("trace", "yes") as tool:
        tool.stdout.read(10)
        tool.stdout.close()
        assert b"The start was cut short" in tool.stderr.read()
    assert tool.returncode == -signal.SIGPIPE


def test_a_slow_reader_loses_nothing(doctor, tmp_path):
    command = [*COMMAND, "trace", "head", "-c", "120000", "/dev/zero"]
    line = f"{subprocess.list2cmdline(command)} | (sleep 3; wc -c)"
    assert subprocess.run(line, shell=True, env=doctor.environment(), capture_output=True).stdout == b"120000\n"


@pytest.mark.parametrize("channel", [os.pipe, os.openpty])
def test_a_background_job_outlives_the_tool_with_its_output(doctor, tmp_path, channel):
    job = "(until [ -e go ]; do sleep 0.05; done; echo late; echo later >&2) &"
    reading, writing = channel()
    tool = doctor.start("trace", "-o", "report.json", "sh", "-c", job, stdout=writing, stderr=writing)
    os.close(writing)
    try:
        assert tool.wait(60) == 0
    finally:
        (tmp_path / "go").touch()
    seen = b""
    # A terminal ends with EIO. Either end comes only once nothing of the tool's is left.
    with contextlib.suppress(OSError):
        while data := os.read(reading, 4096):
            seen += data
    os.close(reading)
    assert seen.split()[-2:] == [b"late", b"later"]


def test_a_fault_in_the_hook_is_reported_and_harms_nothing(doctor, traced, write):
    write("torch/__init__.py", "nothing_that_the_hook_expects = True")
    run, report = traced(doctor, "python", write("train.py", "import torch\nprint('fine')"))
    assert (run.returncode, run.stdout, run.stderr) == (0, "fine\n", "")
    assert "AttributeError" in report["notes"][0]


def test_a_program_may_close_every_descriptor_and_empty_the_temporary_folder(doctor, traced, write):
    write("torch/__init__.py", TORCH)
    code = "import os; os.closerange(3, 2000); os.system('rm -r $TMPDIR/*'); import torch; print('fine')"
    run, _ = traced(doctor, "python", "-c", code)
    assert (run.returncode, run.stdout, run.stderr) == (0, "fine\n", "")


def test_a_python_that_skips_the_hook_is_noted(doctor, traced):
    _, report = traced(doctor, "python", "-I", "-c", "pass")
    assert "-I" in report["notes"][0]


def test_the_timeline_follows_the_worker_and_not_its_launcher(doctor, traced, write):
    write("torch/__init__.py", TORCH.replace('raise ValueError("in the forward pass")', "__import__('time').sleep(1)"))
    write("worker.py", "import torch\ntorch.nn.Module()()")
    launcher = write("launch.py", "import os, time, torch\ntime.sleep(1)\nos.system('python -m worker')")
    _, report = traced(doctor, "python", launcher)
    assert min(stage(report, name)["seconds"] for name in ("launch", "first forward pass")) >= 1


def test_a_crash_names_its_phase(doctor, traced, write):
    write("torch/__init__.py", "import os; os.kill(os.getpid(), 9)")
    _, report = traced(doctor, "python", "-c", "import torch")
    assert stage(report, "import torch")["status"] == "crashed"
    assert (
        finding(report, "program-failed")["title"] == "The program was killed by SIGKILL in the phase 'import torch'."
    )


def test_output_into_a_file_is_that_file(doctor, tmp_path):
    code = "import os; os.write(1, b'?? READY'); os.lseek(1, 0, 0); os.write(1, b'ok'); os.fsync(1)"
    with (tmp_path / "out").open("w") as file:
        tool = doctor.start("trace", "--ready-on", "READY", "--format", "json", "python", "-c", code, stdout=file)
        report = json.loads(tool.communicate()[1])
    assert ((tmp_path / "out").read_text(), report["program"]["ready_by"]) == ("ok READY", "output")


# Each takes the functions that the hook watches before their first call, and uses them as objects.
COPYING = {
    "torch_python": """\
import copy, inspect, pickle, torch
from torch.cuda import is_available
torch.manual_seed(0)
net = torch.nn.Linear(3, 1)
held = {"net": net, "call": net.__call__, "cuda": net.cuda, "to": net.to, "load": net.load_state_dict}
twin, thawed = copy.deepcopy(held), pickle.loads(pickle.dumps(held))
twin["net"].weight.data += 100
print(twin["call"](torch.ones(3)), thawed["call"].__self__ is thawed["net"], net(torch.ones(3)))
for function in (is_available, torch.autograd.backward, torch.nn.Module.to, torch.save, net.__call__):
    print(type(function), inspect.isfunction(function), inspect.getsource(function)[-80:], len(pickle.dumps(function)))
def loss(x):
    torch.autograd.backward(x.sum())
    return x * 2
print(torch.jit.script(loss).code, torch.jit.script(net).code, torch.fx.symbolic_trace(torch.nn.Sequential(net)).code)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
def show(graph, _):
    print(graph.code)
    return graph
@torch.compile(backend=show)
def train(x):
    net(x).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
for _ in range(3): train(torch.ones(2, 3))
print(net.weight, dict(torch._dynamo.utils.counters["stats"]))
""",
    "tensorflow_python": """\
import copy, inspect, keras, tensorflow as tf
callbacks = keras.callbacks.CallbackList([])
twin = copy.deepcopy({"list": callbacks, "end": callbacks.on_train_batch_end})
print(twin["end"].__self__ is twin["list"], inspect.ismethod(tf.GradientTape().gradient))
weight = tf.Variable(3.0)
@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = weight * weight
    return tape.gradient(loss, weight)
print(step(), [node.op for node in step.get_concrete_function().graph.as_graph_def().node])
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("environment", COPYING)
def test_copying_pickling_scripting_and_compiling_give_the_same(request, doctor, traced, write, environment):
    command = [request.getfixturevalue(environment), write("train.py", COPYING[environment])]
    plain = subprocess.run(command, env=doctor.environment(), capture_output=True, text=True, check=True)
    run, report = traced(doctor, *command)
    assert (run.stdout, report["program"]["first_step_seen"], report["notes"]) == (plain.stdout, True, [])
