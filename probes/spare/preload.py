"""Imports packages in the spare, and records the events of each module so that hidden.py can play them back."""

from __future__ import annotations

import _warnings
import os
import sys

from . import hidden
from .importlib_bootstrap import Shim, swap
from .imports import INSTALLED, OWN, kind_of_module, kind_of_spec, watch_imports
from .own_system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .guard import Guard
    from .records import Changes

# In place of the program's filters, which only its own start can know.
_ALWAYS = ("always", None, Warning, None, 0)
_ENVIRON: Any = type(os.environ)
_ABSENT = object()


def _names(module: object) -> dict[str, Any]:
    """A lazy module would load if it were asked in the usual way."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


class Preload:
    """`captures` has, for standard output and error, the function that reads what was written."""

    def __init__(self, guard: Guard, captures: dict[int, Callable[[], bytes]]) -> None:
        self._guard, self._captures = guard, captures
        self._before, self._path_before, self._filters_before = set(sys.modules), sys.path[:], _warnings.filters[:]
        self._known = set(sys.modules)
        self._events: dict[str, list[Any]] = {}
        # The imports under way, each with what its parent had under its name.
        self._stack: list[tuple[str, object]] = []
        # For each module that loads its names lazily: how many it had when it was imported.
        self._lazy: dict[str, int] = {}
        self._bindings: list[tuple[str, object]] = []
        self._shims: list[Shim] = []
        self._finalizers = getattr(sys.modules.get("weakref"), "finalize", None)
        self._undo: list[Callable[[], object]] = [watch_imports(self._begin, self._end)]
        _warnings.filters[:] = [_ALWAYS]
        # The lists that imports add to, each with its last known content and the way to add to it again.
        self._lists: list[tuple[Any, list[Any], Callable[..., None]]] = [
            (sys.path, sys.path[:], hidden.extend_path),
            (_warnings.filters, [_ALWAYS], hidden.extend_filters),
        ]
        self._watchers: dict[str, dict[str, Callable[..., object]]] = {
            **guard.watchers,
            "builtins": {**guard.watchers["builtins"], "__import__": self._importing},
            "_frozen_importlib": {
                "_gcd_import": self._asking,
                "_find_spec": guard.finding,
                "_load_unlocked": self._loading,
            },
            "atexit": {"register": self._deferring("register"), "unregister": self._deferring("unregister")},
        }
        self._shim(*self._watchers)
        self._watch_streams()
        self._watch_variables()
        # So that each folder is listed anew, in sight of the guard.
        sys.path_importer_cache.clear()
        warnings = __import__("warnings")
        self._replace(warnings, "_showwarnmsg", Shim(warnings._showwarnmsg, self._warning, guard.refuse))
        self._shower = warnings._showwarnmsg_impl

    def load(self, name: str, changes: Changes, path: list[str], is_hosted: bool) -> list[str]:
        """With the variables and the path that the program had at this import. The result is the new modules."""
        for variable, value in changes.items():
            hidden.set_variable(variable, value)
        sys.path[:] = self._lists[0][1][:] = path
        known = set(sys.modules)
        self._stack.append((name, _ABSENT))
        self._events.setdefault(name, [])
        streams = {each: (getattr(sys, each), hidden.Stream(each)) for each in ("stdout", "stderr") if is_hosted}
        vars(sys).update({each: stand_in for each, (_, stand_in) in streams.items()})
        try:
            __import__(name)
            for stream in (sys.__stdout__, sys.__stderr__):
                type(stream).flush(stream)  # type: ignore[union-attr,arg-type]
            self._catch_up()
        finally:
            self._stack.pop()
        modules = [each for each in sys.modules if each not in known]
        for each, (own, stand_in) in streams.items():
            if getattr(sys, each) is not stand_in:
                self._guard.refuse(f"replaces sys.{each}")
            setattr(sys, each, own)
            # The host imports Python's own modules before it has replaced anything.
            for module in (module for module in modules if kind_of_module(module) == INSTALLED):
                self._events.setdefault(module, []).insert(0, (stand_in.bind,))
        return modules

    def hide(self) -> hidden.Hidden:
        for undo in reversed(self._undo):
            undo()
        for shim in self._shims:
            shim.watcher = None
        swap([(shim, shim.real) for shim in self._shims])
        for name, old in self._bindings:
            parent, _, child = name.rpartition(".")
            self._withhold(_names(sys.modules.get(parent)), child, name, sys.modules.get(name, _ABSENT), old)
        for name, count in self._lazy.items():
            names = _names(sys.modules.get(name))
            for key, value in list(names.items())[count:]:
                if issubclass(type(value), (type, type(_names))) and value.__module__ in self._events:
                    self._withhold(names, key, value.__module__, value, _ABSENT)
        sys.path[:], _warnings.filters[:] = self._path_before, self._filters_before
        # Without the module, the interpreter keeps to the list that its last warning met, which may be a passing copy.
        sys.modules["warnings"]._filters_mutated()
        _warnings.filters.insert(0, ("ignore", *_ALWAYS[1:]))
        _warnings.warn("")
        del _warnings.filters[0]
        modules: dict[str, object] = {
            name: sys.modules.pop(name) for name in list(sys.modules) if name not in self._before
        }
        for name in modules:
            self._events.setdefault(name, [])
        return hidden.Hidden(modules, self._events)

    def remove_temporary_files(self) -> None:
        """For a spare that is never used. They belong to finalizers, which only Python's own exit would call."""
        if self._finalizers:
            self._finalizers._exitfunc()

    def _withhold(self, names: dict[str, Any], key: str, module: str, value: object, old: object) -> None:
        """Until that module is revealed."""
        if key in names and names[key] is value:
            names.pop(key) if old is _ABSENT else names.update({key: old})
            self._events[module].append((names.__setitem__, key, value))

    def _record(self, *event: Any) -> None:
        self._catch_up()
        if self._stack:
            self._events[self._stack[-1][0]].append(event)

    def _catch_up(self) -> None:
        """What has happened unseen since the last event is the work of the module that is loading."""
        events = self._events[self._stack[-1][0]] if self._stack else []
        for descriptor, capture in self._captures.items():
            events += [(hidden.write_bytes, descriptor, data) for data in iter(capture, b"")]
        for current, known, extend in self._lists:
            if current != known:
                old = [index for index, each in enumerate(current) if any(each is other for other in known)] or [0]
                back = [each for each in current[old[0] :] if not any(each is other for other in known)]
                events.append((extend, current[: old[0]], back))
                known[:] = current
        if len(sys.modules) != len(self._known):
            # Native code and aliases put modules there without any import.
            events += sys.modules.keys() - self._known
            self._known = set(sys.modules)

    def _begin(self, name: str) -> None:
        self._need(name)
        self._catch_up()
        parent, _, child = name.rpartition(".")
        self._stack.append((name, _names(sys.modules.get(parent)).get(child, _ABSENT)))
        self._events.setdefault(name, [])

    def _loading(self, spec: Any) -> None:
        if kind_of_spec(spec) == OWN:
            self._guard.refuse(f"imports {spec.name}, which is your own code")
        self._known.add(spec.name)

    def _end(self) -> None:
        self._catch_up()
        name, old = self._stack.pop()
        module, parent = sys.modules.get(name), name.rpartition(".")[0]
        if module is None and self._stack:
            # A module that fails runs anew at each try, so its events are its importer's.
            events, self._events[name] = self._events[name], []
            self._events[self._stack[-1][0]] += events
        if module is None or any(name == each for each, _ in self._stack[1:]):
            return
        if parent and all(parent != each for each, _ in self._stack[1:]):
            self._bindings.append((name, old))
        if "__getattr__" in _names(module) or hasattr(type(module), "__getattr__"):
            self._lazy.setdefault(name, len(_names(module)))
        if name in self._watchers:
            self._shim(name)
        elif name == "logging":
            self._events[name].append((hidden.restart_clock, module))
        elif name == "weakref":
            self._finalizers = module.finalize
        elif name == "ctypes":
            self._replace(module.CDLL, "__getitem__", self._guard.watching_symbols(module.CDLL.__getitem__))
        elif name == "socket":
            self._replace(module.socket, "connect", self._guard.connecting)

    def _need(self, *names: str) -> None:
        if self._stack:
            self._events[self._stack[-1][0]] += names

    def _importing(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> None:
        """A module that is loaded already takes no lock, but the importer needs it all the same."""
        self._catch_up()
        if level:
            base = (globals.get("__package__") or "").rsplit(".", level - 1)[0]
            name = f"{base}.{name}" if name else base
        self._need(name, *(f"{name}.{each}" for each in fromlist or () if f"{name}.{each}" in sys.modules))

    def _asking(self, name: str, package: str | None = None, level: int = 0) -> None:
        self._importing(name, {"__package__": package}, level=level)

    def _deferring(self, method: str) -> Callable[..., object]:
        def defer(function: Callable[..., object], *arguments: Any, **options: Any) -> object:
            caller = sys._getframe(2).f_globals.get("__name__", "")
            # weakref, for one, registers once for all its users, and they may never import this module.
            if not self._stack or caller.partition(".")[0] != self._stack[-1][0].partition(".")[0]:
                return None
            self._record(lambda: getattr(__import__("atexit"), method)(function, *arguments, **options))
            return function

        return defer

    def _warning(self, warning: Any) -> object:
        warnings = sys.modules["warnings"]
        # The module itself collects it.
        if warnings._showwarnmsg_impl is not self._shower:
            return None
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_filename != warning.filename:
            frame = frame.f_back
        names = frame.f_globals if frame else {}
        place = None if names.get("__package__") == __package__ else (warning.filename, warning.lineno, names)
        passing = [each for each in warnings.filters if each not in _warnings.filters]
        self._record(hidden.warn, warning.message, passing, place)
        return True

    def _watch_streams(self) -> None:
        def recorder(name: str, method: str) -> Callable[..., object]:
            def record(*text: str) -> int:
                self._record(hidden.call_stream, name, method, *text)
                return sum(map(len, text))

            return record

        for name in ("stdout", "stderr"):
            stream = getattr(sys, f"__{name}__")
            for method in ("write", "flush"):
                self._replace(stream, method, Shim(getattr(stream, method), recorder(name, method), self._guard.refuse))

    def _watch_variables(self) -> None:
        get, put, delete, each = _ENVIRON.__getitem__, _ENVIRON.__setitem__, _ENVIRON.__delitem__, _ENVIRON.__iter__

        def reading(environ: Any, key: Any) -> Any:
            # Going through them all is judged as a whole.
            if self._stack and isinstance(key, (str, bytes)) and sys._getframe(1).f_code.co_name != "__iter__":
                self._guard.facts["read"].add(system.variable_name(key))
                self._record(
                    hidden.read_variable, system.variable_name(key), system.variables().get(system.variable_name(key))
                )
            return get(environ, key)

        def listing(environ: Any) -> Any:
            self._guard.listing_variables(sys._getframe(1))
            return each(environ)

        def setting(environ: Any, key: Any, *value: Any) -> None:
            (put if value else delete)(environ, key, *value)
            self._record(hidden.set_variable, system.variable_name(key), os.fsencode(value[0]) if value else None)

        for name, method in (("getitem", reading), ("iter", listing), ("setitem", setting), ("delitem", setting)):
            self._replace(_ENVIRON, f"__{name}__", method)

    def _shim(self, *modules: str) -> None:
        shims = [
            Shim(getattr(sys.modules[module], name), watcher, self._guard.refuse)
            for module in modules
            for name, watcher in self._watchers[module].items()
            if hasattr(sys.modules.get(module), name) and not isinstance(getattr(sys.modules[module], name), Shim)
        ]
        self._shims += shims
        swap([(shim.real, shim) for shim in shims])

    def _replace(self, owner: Any, name: str, new: object) -> None:
        """Until the modules are hidden, unless one of them has replaced it in turn."""
        old = vars(owner).get(name, _ABSENT)
        setattr(owner, name, new)
        self._shims += [new] if isinstance(new, Shim) else []

        def undo() -> None:
            if vars(owner).get(name) is new:
                delattr(owner, name) if old is _ABSENT else setattr(owner, name, old)

        self._undo.append(undo)
