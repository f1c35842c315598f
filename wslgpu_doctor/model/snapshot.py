"""A running process at one moment: all that its cause is told from."""

from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.timeline import StageKind

# "lock" is for a thread, "network" for a connection that the process made, and "listen" for one that it accepts.
Wait = Literal[
    "input", "network", "listen", "disk", "child", "sleep", "lock", "file-lock", "pipe", "output", "stopped"
]  # fmt: skip
# Of the compute cache. It is "unknown" when the driver stores nothing, so a cache that does not grow proves nothing.
CacheState = Literal["growing", "still", "unknown"]


class Local(Struct, frozen=True):
    name: str
    repr: str | None = None


class Frame(Struct, frozen=True):
    name: str
    filename: str
    line: int = 0
    # The library that holds a native frame; None for Python code.
    module: str | None = None
    # Read only where a cause needs them for its subject.
    locals: tuple[Local, ...] | None = None


class ThreadStack(Struct, frozen=True):
    # Innermost first.
    frames: tuple[Frame, ...]
    thread_name: str | None = None
    # Before Python 3.11, known only in a native dump.
    os_thread_id: int | None = None


class Activity(Struct, frozen=True):
    # The thread that computed most, if any kept a core busy or stood in line for one.
    busy_thread: int | None = None
    # What the main thread waited for most of the time.
    wait: Wait | None = None
    on_disk: bool = False
    # The names of its descendants.
    children: tuple[str, ...] = ()
    busy_thread_name: str = ""
    # The address or the lock file that the main thread waited for.
    awaited: str = ""
    # Data has arrived lately.
    receiving: bool = False
    # A running total, through calls and through mapped files.
    bytes_read: int = 0


class ProcessSnapshot(Struct, frozen=True):
    pid: int
    activity: Activity
    stacks: tuple[ThreadStack, ...] = ()
    # Whether the stacks hold native frames too.
    native: bool = False
    jit_compiler_mapped: bool = False
    # The mapped files that have PTX to compile for this GPU, likeliest first.
    suspects: tuple[str, ...] = ()
    cache: CacheState = "unknown"
    # The kinds of the phases that were open, outermost first.
    phases: tuple[StageKind, ...] = ()
    # The files that it has open or mapped. They are listed only while it reads the disk, or for a subject.
    files: tuple[str, ...] = ()
    # The switches that are on in its frameworks, such as "cudnn.benchmark".
    switches: tuple[str, ...] = ()
    # The lock that PyTorch's FileBaton waits for, as the hook tells.
    baton: str = ""
    # The command lines of its ancestors, itself and, while it waits, its descendants. They must never reach a report.
    commands: tuple[str, ...] = ()

    @property
    def frames(self) -> tuple[Frame, ...]:
        """Those of the busy thread, or else of the main one."""
        ranks = {self.pid: 1, self.activity.busy_thread or self.pid: 2}

        def rank(stack: ThreadStack) -> tuple[int, bool]:
            return ranks.get(stack.os_thread_id or 0, 0), stack.thread_name == "MainThread"

        # Threads are listed newest first, and the main one has no name until `threading` is imported.
        return max(reversed(self.stacks), key=rank).frames if self.stacks else ()


class Candidate(Struct, frozen=True):
    """A process that the user may want to attach to."""

    pid: int
    # Its age.
    seconds: float
    uses_gpu: bool
    command: str
    stopped: bool = False
