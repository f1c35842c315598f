"""`attach`: what a process that is already running is waiting for. It is left as it was."""

import contextlib
import os
import re
import shlex
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
from msgspec.structs import replace

from wslgpu_doctor.applications import APPLICATIONS
from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.cuda.library_names import family
from wslgpu_doctor.event_file import PROBES
from wslgpu_doctor.model import Candidate, Evidence, Program
from wslgpu_doctor.model.secrecy import without_arguments
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.files import is_path_or_program
from wslgpu_doctor.plumbing.launchers import program_name
from wslgpu_doctor.plumbing.masked_command import IsPath, masked_command
from wslgpu_doctor.system import native
from wslgpu_doctor.system.process_family import is_alive
from wslgpu_doctor.trace.context import TraceContext
from wslgpu_doctor.trace.evidence import gather, storage_of
from wslgpu_doctor.trace.spans import spans
from wslgpu_doctor.trace.stage_table import StageTable
from wslgpu_doctor.trace.targets import Target
from wslgpu_doctor.trace.watch import GLANCE_SECONDS, Watch, has_seen_enough

_LONGEST_SECONDS = 3600
# Beyond the time that was asked for, to finish a native stack.
_GRACE_SECONDS = 1.5
# A native program is listed if it keeps this much of a core busy, while the list is made.
_BUSY_PERCENT, _LISTING_SECONDS = 10, 0.3
_PROGRAMS = {name for application in APPLICATIONS for name in application.programs}
_OWN_COMMAND = re.compile(r"(python\S* (-\S+ )*)?(wslgpu[-_]doctor|py-spy)( |$)")


def attach(pid: int, seconds: float | None, environ: Mapping[str, str]) -> Evidence:
    seconds = GLANCE_SECONDS if seconds is None else seconds
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise DoctorError(f"--seconds takes a number above 0 and up to {_LONGEST_SECONDS}, not {seconds:g}")
    command, theirs = _describe(pid)
    if (interpreter := native.identity.interpreter_of(pid)) != pid:
        pid = interpreter
        command, theirs = _describe(pid)
    is_path = _paths_of(pid)
    with ThreadPoolExecutor() as pool:
        target, context = Target(pid), TraceContext(environ, pool)
        context.environ, target.command = theirs or environ, command
        watch = Watch(target, context, pool)
        samples = watch.record.samples
        watch.follow(until=lambda: has_seen_enough(samples, target.started, seconds, seconds + _GRACE_SECONDS))
        if not samples:
            raise DoctorError(f"process {pid} " + ("ended" if target.wait(0) else "could not be sampled"))
        watched = round(target.ended - target.started, 4)
        program = Program(
            command=tuple(command), exit_status=0, seconds=watched, start_seconds=watched, attached_pid=pid
        )
        found = spans(watch.record, target.ended, unfinished=True)
        table = StageTable(target.started, target.ended, [], found, watch.record.pauses, shortest=seconds / 4)
        evidence = gather(watch, program, table, cut_short=True)
    # What it wrote to a cache before these few seconds is not known.
    caches = tuple(replace(cache, filled=None) for cache in evidence.caches)
    stalls = tuple(replace(each, unfinished=True) for each in evidence.stalls)
    evidence = replace(evidence, caches=caches, stalls=stalls, ended="running")
    notes = [*evidence.notes, *[f"Process {pid} ended meanwhile."] * target.wait(0)]
    if (failure := watch.sampler.failure) and failure.forbidden:
        # Without a stack, a wait for a lock that has no holder looks like any sleep.
        storage = storage_of(watch)
        locks = [lock for cause in CAUSES for rule in cause.caches for lock in storage.locks(rule)]
        evidence = replace(evidence, files=(*evidence.files, *locks))
        notes.append(f"Its stack could not be read. To see more: {_with_privilege(pid, evidence.in_container)}")
    return replace(without_arguments(evidence, is_path, theirs), stages=(), notes=tuple(notes))


def likely_processes() -> list[Candidate]:
    """The user's Pythons, known applications and busy programs, those on the GPU first and then the newest."""
    own = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    # The first reading of a process's load only starts the measurement.
    processes = [each for each in psutil.process_iter(["cpu_percent"]) if each.pid not in own]
    time.sleep(_LISTING_SECONDS)
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            if native.identity.is_own(process) and (words := process.cmdline()) and not _is_the_tool(words):
                uses_gpu = "driver" in map(family, native.mappings.mapped_files(process.pid))
                is_python = program_name(native.identity.program_of(process)).startswith("python")
                known = is_python or native.identity.name_of(process) in _PROGRAMS
                is_likely = uses_gpu or known or process.cpu_percent() >= _BUSY_PERCENT
                if is_likely and native.identity.interpreter_of(process.pid) == process.pid:
                    age = max(time.time() - process.create_time(), 0)
                    stopped = process.status() == psutil.STATUS_STOPPED
                    found.append(Candidate(process.pid, age, uses_gpu, _short_command(process.pid, words), stopped))
    return sorted(found, key=lambda each: (not each.uses_gpu, each.seconds))


def _short_command(pid: int, words: list[str]) -> str:
    """Without folders, which would push the script's name off the line."""
    kept = masked_command(words, _paths_of(pid))
    return shlex.join((os.path.isabs(word) and os.path.basename(word)) or word for word in kept)


def _is_the_tool(words: list[str]) -> bool:
    is_probe = any(word.startswith(f"{PROBES}{os.sep}") for word in words)
    return is_probe or bool(_OWN_COMMAND.match(" ".join(map(program_name, words))))


def _describe(pid: int) -> tuple[list[str], dict[str, str]]:
    try:
        if pid == os.getpid() or not 0 < pid < 2**31 or not is_alive(process := psutil.Process(pid)):
            raise psutil.NoSuchProcess(0)
        if not native.identity.is_own(process):
            raise psutil.AccessDenied
        if not (command := process.cmdline()):
            raise DoctorError(f"process {pid} belongs to the kernel")
        # A process that renames itself overwrites its variables.
        return command, theirs if "PATH" in (theirs := process.environ()) else {}
    except psutil.AccessDenied:
        raise DoctorError(
            f"process {pid} is another user's, or protected. Try: {_with_privilege(pid, False)}"
        ) from None
    except psutil.Error:
        raise DoctorError(f"there is no process {pid}; `wslgpu-doctor attach` lists the likely ones") from None


def _paths_of(pid: int) -> IsPath:
    """Its relative paths start from its own folder. If that is unknown, none of them is found."""
    folder = os.devnull
    with contextlib.suppress(psutil.Error):
        folder = psutil.Process(pid).cwd()
    return partial(is_path_or_program, folder=folder)


def _with_privilege(pid: int, in_container: bool) -> str:
    """sudo has a PATH of its own, so the tool is named by its interpreter."""
    return native.identity.with_privilege([sys.executable, "-m", "wslgpu_doctor", "attach", str(pid)], in_container)
