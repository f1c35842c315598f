"""What the spare needs of Windows: its process, its console and its machine."""

from __future__ import annotations

import _socket
import _winapi
import ctypes
import msvcrt
import os

from ...windows import is_running as is_running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..records import Variables

# Only the standard streams are handed over.
MOST_DESCRIPTORS = 3
NEWLINE = None
TERMINALS = ("con", "conin$", "conout$")
# Handles and pointers need 64 bits, where ctypes would pass an int as 32.
Pointer = ctypes.c_void_p
kernel = ctypes.WinDLL("kernel32")
_runtime = ctypes.CDLL("ucrtbase")
kernel.GetModuleHandleW.restype = kernel.CreateConsoleScreenBuffer.restype = Pointer
kernel.GetCommandLineW.restype = ctypes.c_wchar_p
_is_same_object = ctypes.WinDLL("kernelbase").CompareObjectHandles
_THIS_PROCESS, _THIS_TOKEN, _ELEVATION = Pointer(-1), Pointer(-4), 20
_QUERY_LIMITED, _READ_MEMORY = 0x1000, 0x10
_MOST_MODULES, _LOOKED_AT = 8192, 128
_NOT_INITIALIZED = 3


def is_special(path: str) -> bool:
    """A device, which has no lasting content."""
    return path.startswith("\\\\.\\") or os.path.basename(path).lower() == "nul"


def variables() -> Variables:
    return {os.fsencode(name): os.fsencode(value) for name, value in os.environ._data.items()}  # type: ignore[attr-defined]


def variable_name(text: str | bytes) -> bytes:
    return os.fsencode(text).upper()


def temporary_folders() -> list[str]:
    return [os.environ[name] for name in ("TMPDIR", "TEMP", "TMP") if os.environ.get(name)]


def inheritance() -> dict[str, object]:
    """All that a process gets from its parent and that no other process can take over, by its name for the user."""
    cores = (ctypes.c_size_t * 2)()
    kernel.GetProcessAffinityMask(_THIS_PROCESS, cores, ctypes.byref(cores, ctypes.sizeof(Pointer)))
    elevated, size = (ctypes.c_ulong * 1)(), (ctypes.c_ulong * 1)()
    ctypes.WinDLL("advapi32").GetTokenInformation(_THIS_TOKEN, _ELEVATION, elevated, ctypes.sizeof(elevated), size)
    priority = kernel.GetPriorityClass(_THIS_PROCESS)
    return {"user": elevated[0], "set of cores": cores[0], "priority": priority, "folder": os.getcwd()}


def console_settings() -> list[int | None]:
    """The modes of standard output and error, and the code pages. An import may look at them."""
    return [*map(console_mode, (1, 2)), kernel.GetConsoleCP(), kernel.GetConsoleOutputCP()]


def handle_of(descriptor: int) -> ctypes.c_void_p:
    return Pointer(msvcrt.get_osfhandle(descriptor))


def console_mode(descriptor: int) -> int | None:
    mode = ctypes.c_ulong()
    return mode.value if kernel.GetConsoleMode(handle_of(descriptor), ctypes.byref(mode)) else None


def terminal_size(descriptor: int) -> tuple[int, int] | None:
    """NUL passes for a terminal, and has no size."""
    if console_mode(descriptor) is None:
        return (0, 0) if os.isatty(descriptor) else None
    return (*os.get_terminal_size(descriptor),) if descriptor else (1, 1)


def terminal() -> int:
    """The oldest process in its console, which is usually the shell. Zero if it has no console."""
    members = (ctypes.c_ulong * 4096)()
    return min(
        filter(is_running, members[: kernel.GetConsoleProcessList(members, len(members))]), key=_birth, default=0
    )


def ignore_ctrl_c(wanted: bool) -> None:
    """And Ctrl-Break, unseen by Python and by children. Any function that gives no zero serves as the handler."""
    kernel.SetConsoleCtrlHandler(kernel.GetCurrentProcessId, wanted)


def _birth(pid: int) -> float:
    times = [(ctypes.c_uint64 * 1)() for _ in range(4)]
    return times[0][0] if _ask(kernel.GetProcessTimes, pid, *times) else float("inf")


def _ask(function: object, pid: int, *arguments: object, rights: int = 0) -> bool:
    try:
        process = _winapi.OpenProcess(_QUERY_LIMITED | rights, False, pid)
    except OSError:
        return False
    try:
        return bool(function(Pointer(process), *arguments))  # type: ignore[operator]
    finally:
        _winapi.CloseHandle(process)


def command_line() -> list[bytes]:
    """As the C runtime has split it for Python."""
    count, words = _runtime["__p___argc"], _runtime["__p___wargv"]
    count.restype, words.restype = ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.POINTER(ctypes.c_wchar_p))
    return [os.fsencode(word) for word in words()[0][: count()[0]]]


def descriptors() -> dict[int, str]:
    """Of each open descriptor, only whether it leads where a standard stream does."""
    handles = {}
    for number in range(_LOOKED_AT):
        try:  # noqa: SIM105
            handles[number] = handle_of(number)
        except OSError:
            pass
    streams = [handles[number] for number in range(3) if number in handles]
    return {
        number: "stream" if any(_is_same_object(handle, each) for each in streams) else "file"
        for number, handle in handles.items()
    }


def write(connection: int, data: bytes) -> int:
    return int(_on_socket(connection, _socket.socket.send, data))


def read(connection: int, size: int) -> bytes:
    return bytes(_on_socket(connection, _socket.socket.recv, size))


def _on_socket(connection: int, method: Callable[..., Any], argument: object) -> Any:
    """A socket is no file here."""
    channel = _socket.socket(fileno=connection)
    try:
        channel.settimeout(None)
        return method(channel, argument)
    finally:
        channel.detach()


def connected(port: int, word: bytes) -> _socket.socket:
    """To this machine. The word tells the other end that this is its own user."""
    channel = _socket.socket()
    try:
        # Windows tries for seconds where nothing listens.
        channel.settimeout(0.25)
        channel.connect(("127.0.0.1", port))
        channel.settimeout(None)
        channel.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        channel.sendall(word)
    except OSError:
        channel.close()
        raise
    return channel


def open_notes(pipe: str, *, shared: bool) -> int:
    port, _, word = pipe.partition(":")
    return connected(int(port), word.encode()).detach()


close_notes = _socket.close


def runs_in_background() -> bool:
    """Whether an import has left a timer or a child. Windows has no such timer, and the guard sees each child start."""
    return False


def gpu_descriptors() -> set[int]:
    """The GPU has no descriptor here, so a made-up one says that CUDA has been started."""
    driver = kernel.GetModuleHandleW("nvcuda.dll")
    count = driver and ctypes.CDLL("nvcuda.dll", handle=driver).cuDeviceGetCount
    return {-1} if count and count((ctypes.c_int * 1)()) != _NOT_INITIALIZED else set()


def resident_bytes(pid: int) -> int:
    # PROCESS_MEMORY_COUNTERS, whose third word is the working set.
    counters = (ctypes.c_size_t * 9)()
    _ask(kernel.K32GetProcessMemoryInfo, pid, counters, ctypes.sizeof(counters), rights=_READ_MEMORY)
    return int(counters[2])


def available_memory() -> int:
    """The lesser of free memory and room in the paging file, from MEMORYSTATUSEX."""
    status = (ctypes.c_uint64 * 8)(64)
    kernel.GlobalMemoryStatusEx(status)
    return int(min(status[2], status[4]))


def has_text(library: str, texts: list[bytes]) -> bytes | None:
    """A DLL may spell a variable's name in any case and in two encodings, so it is taken to read them all."""
    return texts[0]


def mapped_code() -> set[str]:
    handles = (Pointer * _MOST_MODULES)()
    kernel.K32EnumProcessModules(_THIS_PROCESS, handles, ctypes.sizeof(handles), (ctypes.c_int * 1)())
    return {_winapi.GetModuleFileName(handle) for handle in handles if handle}


def is_listening(pid: int) -> bool:
    """Asked only of a server that forks."""
    return False
