"""`trace` and `trace-tf`: run a program unchanged, and watch it start."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.model import Evidence
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.launchers import PYTHON, WRAPPERS, program_name
from wslgpu_doctor.plumbing.progress import Progress
from wslgpu_doctor.plumbing.units import duration
from wslgpu_doctor.system.process_family import REMOTE_CLIENTS
from wslgpu_doctor.system.user_files import UserFiles
from wslgpu_doctor.trace.injection import temporary_injection
from wslgpu_doctor.trace.readiness import Readiness
from wslgpu_doctor.trace.targets import Launched

_WORKERS = 6
_TEST_RUNNERS = ("pytest", "py.test", "unittest", "tox", "nox")
_LAUNCHER = re.compile("|".join([PYTHON.pattern, *WRAPPERS, "py", "coverage"]))


class Options(NamedTuple):
    until_ready: bool = False
    ready_on: str | None = None
    ready_port: int | None = None
    budget: float | None = None
    warm: bool = False
    until_exit: bool = False
    ready_url: str | None = None
    expect_cached: bool = False
    # Stop it at a driver compile, or at a lock that has no holder.
    stop_at_curable_wait: bool = False
    # For one start of several: the user's files as they were before the first, and its standard input.
    files: UserFiles | None = None
    stdin: int | None = None


def check(command: Sequence[str], options: Options, name: str = "trace") -> Readiness:
    if not command:
        raise DoctorError(f"name the program to trace, as in `wslgpu-doctor {name} -- python train.py`")
    if options.budget is not None and not 0 < options.budget < 1e9:
        raise DoctorError(f"--budget takes a number of seconds above zero, not {options.budget:g}")
    if options.until_ready and (client := program_name(command[0])) in REMOTE_CLIENTS:
        raise DoctorError(f"a program that {client} runs cannot be stopped safely from outside; run the tool in there")
    until_exit = with_defaults(command, options).until_exit
    readiness = Readiness(options.ready_on, options.ready_port, options.ready_url, until_exit=until_exit)
    if options.until_exit and (options.until_ready or readiness.has_sign):
        raise DoctorError("--until-exit counts the whole run, so it cannot go with --until-ready or a --ready- option")
    return readiness


def with_defaults(command: Sequence[str], options: Options) -> Options:
    """A test that takes a training step does not end the start of the tests that follow."""
    has_end = options.until_ready or (options.ready_on, options.ready_port, options.ready_url) != (None, None, None)
    for previous, name in pairwise(["", *map(program_name, command)]):
        if name in _TEST_RUNNERS and not has_end:
            return options._replace(until_exit=True)
        # The words that follow are another program's arguments.
        if name.endswith(".py") or previous in ("-m", "-c") or not (previous or _LAUNCHER.fullmatch(name)):
            break
    return options


def trace(
    command: Sequence[str], environ: Mapping[str, str], options: Options, progress: Progress | None = None
) -> tuple[Evidence, str | None]:
    """The evidence, and why any output was lost. The program shares this process's standard streams."""
    readiness = check(command, options)
    # Into a pipe, Python would hold the very line back that says it is ready.
    unbuffered = {"PYTHONUNBUFFERED": "1"} if options.ready_on and not os.isatty(1) else {}
    may_stop = options.until_ready or options.stop_at_curable_wait
    files = options.files or UserFiles(command, listed=may_stop)
    with (
        temporary_injection(may_stop=may_stop, stops_at_step=may_stop and readiness.by_step) as injection,
        ThreadPoolExecutor(_WORKERS) as pool,
    ):
        job = Launched(command, {**environ, **unbuffered}, injection, files)
        job.stdin = options.stdin
        job.heard |= {readiness.phrase: []} if readiness.phrase else {}
        if may_stop and (phrase := readiness.phrase):
            # Its very next line may save a checkpoint.
            job.relay.listener.react(lambda: job.heard[phrase] and job.family.freeze())
        with job.running():
            # Imported only now, so that the program does not wait for them.
            from wslgpu_doctor.causes.elsewhere import WAITING_FOR_INPUT
            from wslgpu_doctor.trace.context import TraceContext
            from wslgpu_doctor.trace.launched import launched_evidence
            from wslgpu_doctor.trace.live_status import Narrator
            from wslgpu_doctor.trace.rescue import Rescue, is_better_cut_short
            from wslgpu_doctor.trace.stopping import stop
            from wslgpu_doctor.trace.watch import Watch

            def say(text: str, cause: object = None) -> None:
                # The program's own prompt says it better, and a line of ours would spoil its screen.
                terminal = job.relay.stderr
                if progress and not (cause is WAITING_FOR_INPUT and terminal.mid_line) and not terminal.is_full_screen:
                    with job.relay.aside():
                        progress(text)

            def is_over() -> bool:
                if options.warm:
                    rescue(watch)
                if watch.ready and watch.ready.is_server and not (may_stop or told):
                    told.append(f"ready after {duration(watch.ready.at - job.started)}")
                    say(f"{told[0]}; the report comes when it ends, as with Ctrl-C")
                return bool(may_stop and watch.ready) or (options.stop_at_curable_wait and is_better_cut_short(watch))

            job.say, told = say, list[str]()
            watch = Watch(job, TraceContext(environ, pool), pool, readiness, Narrator(say, warming=options.warm))
            with contextlib.closing(Rescue(say)) as rescue:
                watch.follow(until=is_over)
            if running_on := None if job.wait(0) else stop(job, watch):
                say(f"it runs on to its end, since {running_on}")
                watch.follow()
            job.drain()
            watch.finish()
            evidence = launched_evidence(
                command, job, watch, running_on, until_ready=options.until_ready, expect_cached=options.expect_cached
            )
    program = evidence.program and replace(evidence.program, budget_seconds=options.budget)
    lost = next((stream.failure.strerror for stream in job.relay.streams if stream.failure), None)
    return replace(evidence, program=program), lost


def script_command(script: str, arguments: Sequence[str], python: str | None, environ: Mapping[str, str]) -> list[str]:
    """What `trace-tf` runs."""
    from wslgpu_doctor.packages.interpreter import locate_python

    if not os.path.exists(script):
        raise DoctorError(f"{script} does not exist")
    if script.endswith(".ipynb"):
        raise DoctorError(f"{script} is a notebook; run it, save it, and use `wslgpu-doctor analyze`")
    return [str(locate_python(python, environ)), script, *arguments]
