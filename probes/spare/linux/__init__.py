"""What the spare needs of Linux: its process, its terminal and its machine."""

from __future__ import annotations

import _signal
import _socket
import os
import sys

from ..stamps import read as read_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..records import Variables

# As many as one message can carry.
MOST_DESCRIPTORS = 250
NEWLINE = "\n"
TERMINALS = ("/dev/tty",)
read, write, close_notes = os.read, os.write, os.close
_INHERITED = {
    "user": ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp"),
    "umask": ("Umask",),
    "set of cores": ("Cpus_allowed", "Mems_allowed"),
    "handling of signals": ("SigBlk", "SigIgn"),
}
_NAMESPACES = ("mnt", "net", "pid", "ipc", "uts", "user")
_GPU_DEVICES = ("/dev/nvidia", "/dev/dxg", "/dev/kfd")
_LISTENING = b"0A"
# Fields of /proc/PID/stat, counted from the one after the name.
_TERMINAL, _FOREGROUND, _ARGUMENTS = 4, 5, 45


def is_special(path: str) -> bool:
    """A device or a view of the kernel, which has no lasting content."""
    return path.startswith(("/proc/", "/sys/", "/dev/"))


def variables() -> Variables:
    return dict(os.environb._data)  # type: ignore[attr-defined]


def variable_name(text: str | bytes) -> bytes:
    return os.fsencode(text)


def temporary_folders() -> list[str]:
    return [os.environ.get("TMPDIR") or "/tmp", "/dev/shm"]


def console_settings() -> list[int | None]:
    """A terminal has none that an import depends on."""
    return []


def terminal_size(descriptor: int) -> tuple[int, int] | None:
    return (*os.get_terminal_size(descriptor),) if os.isatty(descriptor) else None


def open_notes(pipe: str, *, shared: bool) -> int:
    """A `shared` one has several writers."""
    descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    if shared:
        os.lockf(descriptor, os.F_LOCK, 0)
    return descriptor


def _status(pid: object = "self") -> list[bytes]:
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def inheritance() -> dict[str, object]:
    """All that a process gets from its parent and that no other process can take over, by its name for the user."""
    lines = read_file("/proc/self/status").decode(errors="replace").splitlines()
    return {
        **{name: [line for line in lines if line.startswith(fields)] for name, fields in _INHERITED.items()},
        "set of limits": read_file("/proc/self/limits"),
        "control group": read_file("/proc/self/cgroup"),
        "priority": (
            os.getpriority(os.PRIO_PROCESS, 0),
            os.sched_getscheduler(0),
            read_file("/proc/self/oom_score_adj"),
        ),
        "container": [os.path.realpath(f"/proc/self/ns/{name}").rpartition("/")[2] for name in _NAMESPACES],
        "folder": (os.getcwd(), os.stat(".")[1:3], os.stat("/")[1:3]),
    }


def terminal() -> int:
    """The session, if it has a controlling terminal. Only a process of that session can use it in full."""
    return os.getsid(0) if int(_status()[_TERMINAL]) else 0


def is_in_foreground() -> bool:
    return int(_status()[_FOREGROUND]) in (os.getpgrp(), -1)


def signal_group(group: int, number: int) -> None:
    os.killpg(group, number)


def is_stopped(pid: int) -> bool:
    return _status(pid)[:1] == [b"T"]


def command_line() -> list[bytes]:
    return read_file("/proc/self/cmdline").split(b"\0")[:-1]


def given_variables() -> dict[bytes, bytes]:
    """Without what Python has added, as it does in the C locale."""
    pairs = (entry.partition(b"=") for entry in read_file("/proc/self/environ").split(b"\0"))
    return {name: value for name, sign, value in pairs if name and sign}


def retitle(words: list[bytes]) -> None:
    """What ps and pgrep show. It can be no longer than the command that the process was started with."""
    try:
        start, end = map(int, _status()[_ARGUMENTS : _ARGUMENTS + 2])
        with open("/proc/self/mem", "wb", buffering=0) as memory:
            memory.seek(start)
            memory.write(b"\0".join(words)[: end - start - 1].ljust(end - start, b"\0"))
    except (OSError, ValueError):
        # Some sandboxes allow no such thing.
        pass


def descriptors(pid: object = "self") -> dict[int, str]:
    """What each open descriptor leads to."""
    paths = {int(number): f"/proc/{pid}/fd/{number}" for number in os.listdir(f"/proc/{pid}/fd")}
    return {number: os.readlink(path) for number, path in paths.items() if os.path.lexists(path)}


def let_go_of_files(inherited: list[int]) -> None:
    """Whoever reads the program's output waits until every process has closed it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in inherited:
        os.dup2(nothing, number) if number <= 2 else os.close(number)
    os.close(nothing)


def set_window_size(terminal: int, size: tuple[int, int]) -> None:
    import fcntl
    import termios

    fcntl.ioctl(terminal, termios.TIOCSWINSZ, b"".join(each.to_bytes(2, sys.byteorder) for each in (*size[::-1], 0, 0)))


def runs_in_background() -> bool:
    """Whether an import has left a timer or a child."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return bool(_signal.getitimer(_signal.ITIMER_REAL)[0])
    return True


def gpu_descriptors() -> set[int]:
    return {number for number, target in descriptors().items() if target.startswith(_GPU_DEVICES)}


def is_listening(pid: int) -> bool:
    rows = (line.split() for table in ("tcp", "tcp6") for line in read_file(f"/proc/{pid}/net/{table}").splitlines())
    sockets = {f"socket:[{row[9].decode()}]" for row in rows if row[3] == _LISTENING}
    try:
        return not sockets.isdisjoint(descriptors(pid).values())
    except OSError:
        return False


def set_oom_score(value: bytes) -> None:
    """At 1000, the kernel kills this process first when memory runs out."""
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(value)
    except OSError:
        pass


def oom_score() -> bytes:
    return read_file("/proc/self/oom_score_adj")


def resident_bytes(pid: int) -> int:
    return int([*read_file(f"/proc/{pid}/statm").split(), b"0", b"0"][1]) * os.sysconf("SC_PAGE_SIZE")


def available_memory(root: str = "") -> int:
    """Within the limits of this process's control group and those above it, in version 2 or version 1."""
    limits = [int(read_file(f"{root}/proc/meminfo").partition(b"MemAvailable:")[2].split()[0]) * 1024]
    own = os.fsdecode(read_file(f"{root}/proc/self/cgroup").partition(b"0::")[2].strip()).split("/")
    for group in {"/memory", *("/".join(own[: depth + 1]) for depth in range(len(own)))}:
        folder = f"{root}/sys/fs/cgroup{group}"
        limit = (read_file(f"{folder}/memory.max") or read_file(f"{folder}/memory.limit_in_bytes")).strip()
        if limit.isdigit():
            words = read_file(f"{folder}/memory.stat").split()
            used = dict(zip(words[::2], words[1::2]))
            # The page cache counts as use too, but gives way.
            limits.append(int(limit) - int(used.get(b"anon") or used.get(b"total_rss") or 0))
    return max(min(limits), 0)


def has_text(library: str, texts: list[bytes]) -> bytes | None:
    """The first of these among an ELF file's constants. A library cannot ask for a variable that it does not name."""
    import mmap

    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:

        def number(place: int, size: int = 8) -> int:
            return int.from_bytes(data[place : place + size], "little")

        sections = [number(0x28) + index * number(0x3A, 2) for index in range(number(0x3C, 2))]
        start, end = 0, len(data)
        for section in sections:
            name = number(sections[number(0x3E, 2)] + 0x18) + number(section, 4)
            if data[name : name + 8] == b".rodata\0":
                start, end = number(section + 0x18), number(section + 0x18) + number(section + 0x20)
        return next((text for text in texts if data.find(text, max(start - 1, 0), end) >= 0), None)


def mapped_code() -> set[str]:
    rows = (line.split(None, 5) for line in read_file("/proc/self/maps").splitlines())
    paths = {os.fsdecode(row[5]) for row in rows if len(row) == 6 and b"x" in row[1]}
    return set(filter(os.path.isfile, paths))


def is_running(pid: int) -> bool:
    return _status(pid)[:1] not in ([], [b"Z"])


def forbid_core_dump() -> None:
    """The program's is the one that matters, and a second could overwrite it."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def send_descriptors(channel: _socket.socket, descriptors: list[int]) -> None:
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])


def receive_descriptors(channel: _socket.socket) -> list[int]:
    attached = channel.recvmsg(1, _socket.CMSG_SPACE(4 * (MOST_DESCRIPTORS + 1)))[1]
    return [each for _, _, packed in attached for each in memoryview(packed).cast("i")]
