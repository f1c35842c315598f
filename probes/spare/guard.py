"""Keeps an import in the spare from acting on anything outside it, and notes all that the import depends on."""

from __future__ import annotations

import os
import sys

from . import nvidia, stamps
from .imports import lies_in_packages
from .own_system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal, NoReturn

    from .records import Facts

_CHANGING = ("remove", "unlink", "rmdir", "truncate", "chmod", "chown", "utime", "mkfifo")
_CHANGING_TWO = ("rename", "replace", "link", "symlink")
_STARTING = (
    "system",
    "fork",
    "forkpty",
    "execv",
    "execve",
    "spawnv",
    "spawnve",
    "startfile",
    "kill",
    "chdir",
    "fchdir",
)
# On Windows, os.path has shorter ways than stat.
_LOOKING = ("lstat", "access", "_isdir", "_path_isdir", "_path_isfile", "_path_exists", "_path_lexists")
# Programs that only answer a question, as ctypes and platform ask them.
_HARMLESS_PROGRAMS = (b"ldconfig", b"uname", b"lscpu", b"objdump", b"gcc", b"cc", b"ld", b"file", b"getconf")
_VERSION_OPTIONS = (b"--version", b"-version", b"version", b"ver")
# The bit of O_TMPFILE, which some builds of Python lack.
_NAMELESS = 0o20000000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Guard:
    """`refuse` gets what the import was about to do, and ends the process."""

    def __init__(self, refuse: Callable[[str], NoReturn]) -> None:
        self.refuse = refuse
        self.facts = _no_facts()
        self._seen: set[tuple[str, str]] = set()
        self._made: set[str] = set()
        self._code: set[str] = set()
        self._descriptors = set(system.descriptors())
        self.nvml = nvidia.Nvml()
        self._of_nvml: set[int] = set()
        self._cache = _as_folder(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        self._temporary = [*map(_as_folder, system.temporary_folders())]
        self._folder = os.getcwd()
        self.watchers: dict[str, dict[str, Callable[..., object]]] = {
            "builtins": {"open": self._opening},
            os.name: {
                **dict.fromkeys(_LOOKING, self._looking),
                **dict.fromkeys(("listdir", "scandir"), self._listing),
                **dict.fromkeys(_CHANGING, self._changing),
                **dict.fromkeys(_CHANGING_TWO, self._changing_two),
                **dict.fromkeys(_STARTING, lambda *_, **__: refuse("starts a process or changes the folder")),
                **dict.fromkeys(("posix_spawn", "posix_spawnp"), lambda _, words, *__, **___: self._starting(words)),
                "stat": self._stating,
                "open": self._opening_descriptor,
                "mkdir": self._making,
            },
            "_posixsubprocess": {"fork_exec": self._starting},
            "_winapi": {"CreateProcess": lambda _, line, *__: self._starting(line.replace('"', " ").split())},
            "_socket": {"getaddrinfo": self.connecting},
            "_sqlite3": {"connect": lambda path, *_, **__: None if path == ":memory:" else self._changing(path)},
        }
        guard = self

        class Arguments(list):  # type: ignore[type-arg]
            def __getitem__(self, index: Any) -> Any:
                guard.facts["reads_arguments"] |= index != 0
                return super().__getitem__(index)

            def __iter__(self) -> Any:
                guard.facts["reads_arguments"] = True
                return super().__iter__()

            def __contains__(self, word: object) -> bool:
                return word in iter(self)

            def __len__(self) -> int:
                return sum(1 for _ in self)

            def __bool__(self) -> bool:
                return True

        sys.argv = self.arguments = Arguments(sys.argv)

    def finish(self, captures: set[str]) -> Facts:
        """The facts of one import. `captures` are what its standard streams lead to."""
        opened = {number: target for number, target in system.descriptors().items() if number not in self._descriptors}
        if system.gpu_descriptors() != self._of_nvml:
            self.let_go_of_gpu()
            self.nvml.take_up()
            self._of_nvml = system.gpu_descriptors()
        if len(sys._current_frames()) > 1:
            self.refuse("starts a thread")
        if system.runs_in_background() or any(target.startswith("socket:") for target in opened.values()):
            self.refuse("starts a process or a timer, or opens a socket")
        if captures & set(opened.values()):
            self.refuse("keeps a copy of a standard stream")
        libraries = system.mapped_code() - self._code
        self._code |= libraries
        for library in libraries:
            self._looking(library)
        facts, self.facts = self.facts, _no_facts()
        for path in filter(self._is_made, [*facts["files"], *facts["folders"]]):
            facts["files"].pop(path, None)
            facts["folders"].pop(path, None)
        # Every start waits for these to be checked, and the list of an installed folder tells what it lacks.
        for path in [path for path, stamp in facts["files"].items() if stamp in (None, "folder")]:
            if ("folders", os.path.dirname(path)) in self._seen and _is_installed_entry(path):
                del facts["files"][path]
        facts["libraries"], facts["descriptors"] = libraries, set(system.descriptors()) - {0, 1, 2}
        return facts

    def let_go_of_gpu(self) -> None:
        if system.gpu_descriptors():
            self.nvml.put_down()
        if system.gpu_descriptors():
            self.refuse("opens the GPU")

    def finding(self, name: str, *_: object, **__: object) -> None:
        self.facts["sought"].add(name.partition(".")[0])

    def listing_variables(self, frame: Any) -> None:
        """Packages do so to find those with a prefix of their own. Any other use may depend on every one."""
        while frame.f_code.co_name == "__iter__":
            frame = frame.f_back
        texts = (each for each in (*frame.f_code.co_consts, *frame.f_locals.values()) if type(each) is str)
        prefixes = {os.fsencode(text) for text in texts if text.isupper() and "startswith" in frame.f_code.co_names}
        self.facts["prefixes"] |= prefixes or {b""}

    def watching_symbols(self, look_up: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def watched(library: Any, name: Any) -> Any:
            self.facts["prefixes"] |= {b""} if "getenv" in str(name) else set()
            return look_up(library, name)

        return watched

    def connecting(self, *_: object, **__: object) -> None:
        self.refuse("uses the network")

    def _starting(self, words: list[Any], *_: object) -> None:
        words = [os.fsencode(word) for word in words]
        # Python 3.7's platform asks through a shell.
        words = words[2].split()[:2] if words[1:2] == [b"-c"] and words[2].startswith(b"uname ") else words
        if os.path.basename(words[0]) not in _HARMLESS_PROGRAMS and words[-1] not in _VERSION_OPTIONS:
            self.refuse("starts a process")
        self.facts["read"].add(b"PATH")

    def _opening(self, file: Any, mode: str = "r", *_: object, **__: object) -> None:
        (self._changing if set(mode) & set("wax+") else self._looking)(file)

    def _opening_descriptor(self, path: Any, flags: int, *_: object, **options: Any) -> None:
        # A file that has no name is seen by no one.
        if not flags & _NAMELESS:
            (self._changing if flags & _WRITING else self._looking)(path, **options)

    def _looking(self, path: Any, *_: object, **options: Any) -> None:
        self._note(self._path(path, options.get("dir_fd")), "files", stamps.of_file)

    def _stating(self, path: Any, *_: object, **options: Any) -> None:
        """importlib.metadata asks whether each installed file exists. One list answers that for a whole folder."""
        path = self._path(path, options.get("dir_fd"))
        if _is_exists(sys._getframe(2)) and _is_installed_entry(path):
            self._listing(os.path.dirname(path))
        else:
            self._note(path, "files", stamps.of_file)

    def _listing(self, path: Any = ".") -> None:
        self._note(self._path(path or "."), "folders", stamps.of_folder)

    def _note(self, path: str, kind: Literal["files", "folders"], stamp: Callable[[str], Any]) -> None:
        if path in system.TERMINALS or os.path.basename(path).lower() in system.TERMINALS:
            self.refuse("uses the terminal")
        if (kind, path) not in self._seen and not (system.is_special(path) or _is_bytecode(path)):
            self._seen.add((kind, path))
            self.facts[kind][path] = stamp(path)

    def _making(self, path: Any, *_: object, **options: Any) -> None:
        if stamps.of_file(self._path(path, options.get("dir_fd"))) is None:
            self._changing(path, **options)

    def _changing_two(self, source: Any, target: Any, *_: object, **options: Any) -> None:
        self._changing(source, dir_fd=options.get("src_dir_fd"))
        self._changing(target, dir_fd=options.get("dst_dir_fd"))

    def _changing(self, path: Any, *_: object, **options: Any) -> None:
        """It may change its caches, and make temporary files."""
        path = self._path(path, options.get("dir_fd"))
        if path in ("/dev/", os.path.join(self._folder, os.devnull)) or _is_bytecode(path) or self._is_made(path):
            return
        place = next((each for each in (self._cache, *self._temporary) if _as_folder(path).startswith(each)), None)
        project = _as_folder(self._folder)
        in_project = place and _as_folder(path).startswith(project) and project.startswith(place) and project != place
        if not place or in_project or (place != self._cache and stamps.of_file(path)):
            self.refuse("writes a file")
        self._made.add(path)

    def _is_made(self, path: str) -> bool:
        return any(os.path.join(path, "").startswith(each + os.sep) for each in self._made)

    def _path(self, path: Any, folder: int | None = None) -> str:
        """A descriptor was seen when it was opened."""
        if isinstance(path, int):
            return "/dev/"
        return os.path.normpath(
            os.path.join(self._folder if folder is None else system.descriptors()[folder], os.fsdecode(path))
        )


def _is_exists(caller: Any) -> bool:
    """Whether a caller of stat is the standard library's exists(), which passes on nothing else of the answer."""
    frame = caller.f_back if caller.f_code.co_name == "stat" else caller
    module = str(frame.f_globals.get("__name__")).partition(".")[0]
    return frame.f_code.co_name == "exists" and module in ("genericpath", "pathlib")


def _is_installed_entry(path: str) -> bool:
    """A folder's list says nothing of what a link leads to."""
    return lies_in_packages(path) and not stamps.is_link(path)


def _as_folder(path: str) -> str:
    return os.path.join(os.path.normcase(os.path.normpath(path)), "")


def _no_facts() -> Facts:
    return {
        "modules": [],
        "libraries": set(),
        "descriptors": set(),
        "files": {},
        "folders": {},
        "sought": set(),
        "read": set(),
        "prefixes": set(),
        "reads_arguments": False,
        "logs": False,
    }


def _is_bytecode(path: str) -> bool:
    return "__pycache__" in path.split(os.sep) or path.startswith(getattr(sys, "pycache_prefix", None) or "\0")
