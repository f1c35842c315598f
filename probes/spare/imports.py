"""Notes each import of the running program that no installed module has made, for the next start's spare.

Python takes a lock for each module that it has to load. Standing in for that lock adds no frame to any traceback.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

from . import forking, messages
from .own_system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .hidden import Hidden
    from .records import Import

BOOTSTRAP: Any = sys.modules["_frozen_importlib"]
STANDARD, INSTALLED, OWN = "standard", "installed", "own"
# An installed module that some other loader has prepared, as pytest does with its plugins.
REWRITTEN = "rewritten"
# Newer Pythons take the second for a module within a package.
_LOCKS = ("_ModuleLockManager", "_HierarchicalLockManager")
_EXTERNAL = sys.modules["_frozen_importlib_external"]
_LOADERS = (_EXTERNAL.SourceFileLoader, _EXTERNAL.SourcelessFileLoader, _EXTERNAL.ExtensionFileLoader)
# Windows keeps its native modules apart.
_LIBRARY = tuple(
    os.path.normcase(os.path.realpath(folder) + os.sep)
    for folder in (os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs"))
)
_WARNING = 30
_kinds: dict[str, str] = {}


def lies_in_packages(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(os.path.normcase(path).split(os.sep)[:-1])


def kind_of(file: str) -> str:
    """A link that leads out of site-packages, and so an editable install, is the user's own code."""
    if file not in _kinds:
        real = os.path.normcase(os.path.realpath(file))
        if lies_in_packages(real):
            _kinds[file] = INSTALLED
        else:
            _kinds[file] = (
                STANDARD if real.startswith(_LIBRARY) or not (os.path.dirname(file) or file.endswith(".py")) else OWN
            )
    return _kinds[file]


def kind_of_spec(spec: Any) -> str:
    if not spec.has_location:
        kinds = {kind_of(os.path.join(folder, "__init__.py")) for folder in spec.submodule_search_locations or ()}
        return OWN if OWN in kinds else INSTALLED if kinds else STANDARD
    kind = kind_of(spec.origin)
    return kind if kind == OWN or type(spec.loader) in _LOADERS else REWRITTEN


def kind_of_module(name: str) -> str | None:
    # A lazy module would load if it were asked in the usual way.
    try:
        return kind_of_spec(object.__getattribute__(sys.modules[name], "__spec__"))
    except KeyError:
        return None
    except AttributeError:
        # It has put some other object in its place. The spare finds out if that was the user's code.
        return INSTALLED


def importer(frame: FrameType | None) -> FrameType | None:
    """The innermost frame that is no part of importing itself."""
    while frame and ("importlib" in frame.f_code.co_filename or frame.f_globals.get("__package__") == __package__):
        frame = frame.f_back
    return frame


def _is_the_users(frame: FrameType) -> bool:
    """torch.compile writes modules into its cache, and runs them under its own name."""
    name = str(frame.f_globals.get("__name__"))
    return name == "__main__" or (kind_of(frame.f_code.co_filename) == OWN and not name.startswith("torch._inductor."))


def _is_traced() -> bool:
    tools = getattr(sys, "monitoring", None)
    return bool(sys.gettrace() or sys.getprofile() or (tools and any(map(tools.get_tool, range(6)))))


def _random_state() -> object:
    return getattr(sys.modules.get("random"), "getstate", lambda: None)()


def watch_imports(begin: Callable[[str], None], end: Callable[[], None]) -> Callable[[], None]:
    """Until the result is called."""

    def watched(lock: Any) -> type:
        class Watched(lock):  # type: ignore[misc]
            def __enter__(self) -> None:
                super().__enter__()
                try:
                    begin(self._name)
                except BaseException:
                    self.__exit__()
                    raise

            def __exit__(self, *_: object) -> None:
                super().__exit__()
                end()

        return Watched

    locks = {name: getattr(BOOTSTRAP, name) for name in _LOCKS if hasattr(BOOTSTRAP, name)}
    vars(BOOTSTRAP).update({name: watched(lock) for name, lock in locks.items()})
    return lambda: vars(BOOTSTRAP).update(locks)


class ImportLog:
    """Tells the keeper through its pipe. `hidden` has what was loaded ahead, if this process is a spare."""

    def __init__(self, pipe: str, hidden: Hidden | None = None, forks: bool = False) -> None:
        self._pipe, self._hidden, self._forks = pipe, hidden, forks
        self._pid, self._thread, self._started = os.getpid(), 0, time.monotonic()
        self._noted_seconds = 0.0
        # Each import under way: its name, whether it is a part of an installed module's, and what was noted.
        self._stack: list[tuple[str, bool, Import]] = []
        self._stop = watch_imports(self._begin, self._end)
        if forks:
            forking.prefer_fork()
        # From here on, the imports are the program's.
        self._thread, self._variables = _thread.get_ident(), system.variables()
        self._random, self._uses_random = _random_state(), False

    def _is_watched(self) -> bool:
        """A forked engine inherits the spare's modules, so its imports can be made ahead too."""
        return self._thread == _thread.get_ident() and (self._forks or self._pid == os.getpid())

    def _begin(self, name: str) -> None:
        if self._is_watched():
            outer, inside, _ = self._stack[-1] if self._stack else ("", False, None)
            inside = inside or kind_of_module(outer) in (STANDARD, INSTALLED)
            self._stack.append((name, inside, {} if inside or name in sys.modules else self._note(name)))
        if self._hidden and self._hidden.has(name):
            if self._hidden.has(name.rpartition(".")[0]):
                __import__(name.rpartition(".")[0])
            variable = self._hidden.reveal(name)
            if variable:
                self._send("changed", variable)

    def _note(self, name: str) -> Import:
        self._send("import", None)
        caller = frame = importer(sys._getframe())
        while frame and not _is_the_users(frame):
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        before = system.variables()
        self._uses_random |= self._random not in (None, _random_state())
        return {
            "name": name,
            "place": (os.path.abspath(file) if file and file[0] != "<" else file, frame.f_lineno if frame else 0),
            "operation": frame.f_code.co_code[frame.f_lasti] if frame else 0,
            "direct": frame is not None and frame is caller,
            "path": [str(entry) for entry in sys.path],
            # What the program has changed since the last one. What an import changes, it changes in the spare too.
            "variables": {each: before.get(each) for each, _ in before.items() ^ self._variables.items()},
            "traced": _is_traced(),
            "pid": os.getpid(),
            "after_random": self._uses_random,
            "verbose": getattr(getattr(sys.modules.get("logging"), "root", None), "level", _WARNING) < _WARNING,
            # Without the time of its parent package, which has a note of its own.
            "seconds": time.monotonic() - self._noted_seconds,
        }

    def _end(self) -> None:
        note = self._stack.pop()[2] if self._is_watched() and self._stack else None
        if not note:
            return
        now, name = time.monotonic(), note["name"]
        kind, self._random = kind_of_module(name), _random_state()
        note["kind"], note["at"] = kind, now - self._started
        note["seconds"] = now - self._noted_seconds - note["seconds"]
        if kind == INSTALLED:
            self._variables = system.variables()
            self._noted_seconds += note["seconds"]
            if self._hidden:
                self._hidden.count(name, note["seconds"])
        elif kind == OWN:
            spec = object.__getattribute__(sys.modules[name], "__spec__")
            note["file"] = os.path.abspath(spec.origin) if spec.has_location else ""
        self._send("import", note)
        if self._stack and self._stack[-1][0].startswith(f"{name}."):
            # That was only the parent of a module which is still to be imported.
            self._send("import", None)

    def _send(self, *message: object) -> None:
        """By name each time, since the program may close any descriptor."""
        if not (self._pipe and self._is_watched()):
            return
        try:
            descriptor = system.open_notes(self._pipe, shared=self._forks)
            try:
                messages.send(descriptor, *message)
            finally:
                system.close_notes(descriptor)
        except (OSError, ValueError):
            # The keeper has heard enough, or is gone.
            self._pipe = ""
            if not self._hidden:
                self._stop()
