"""Goes through the program's own source in the order in which it would run, without running it.

The preamble is the imports of installed packages and the fixed settings, in order, up to the first statement that
could change what an import finds. Only the preamble decides whether a spare suits, so the rest may be edited freely.
"""

from __future__ import annotations

import ast
import os

from . import stamps
from .effects import SETS, Scope, is_standard
from .imports import OWN, STANDARD, kind_of
from .own_system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, Optional

    from .records import Sources, Summary

    # The fixed conditions under which a statement runs, as a text. None where it may or may not run.
    When = Optional[str]

_INIT = os.sep + "__init__.py"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONDITIONAL = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.comprehension)


class _Module(Scope):
    def __init__(self, file: str, name: str, is_main: bool, own: set[str]) -> None:
        super().__init__(own)
        self.file, self.is_main = file, is_main
        self.package = name if file.endswith("__init__.py") else name.rpartition(".")[0]

    def place(self, node: Any) -> str:
        return f"{stamps.short_name(self.file)}:{node.lineno}"


class Outline:
    """`own` has the modules that the last start imported, `files` those that it ran, and `sources` any read so far."""

    def __init__(
        self, program: tuple[str, str], path: list[str], own: dict[str, str], files: list[str], sources: Sources
    ) -> None:
        self._path, self._own, self._sources = path, own, sources
        self.summary: Summary = {
            "preamble": [],
            "end": "",
            "fixed": set(),
            "varying": {},
            "touched": {},
            "sources": {},
            "is_own": True,
            "is_host": False,
        }
        # For each line with imports: their packages, each with the length of the preamble up to it, or 0 after its end.
        self._lines: dict[tuple[str, int], dict[str, int]] = {}
        self._own_names: set[str] = set()
        self._functions: dict[str, list[tuple[Any, _Module]]] = {}
        self._entered: set[ast.AST] = set()
        # A return, or the handler of an error, leaves it open whether a setting is made.
        self._may_skip = False
        self._read(program, files)

    def length_at(self, line: tuple[str, int], module: str) -> int:
        """That of the preamble, with the statement that has imported this module. 0 if that is not in the preamble."""
        packages = self._lines.get(line, {"": 0})
        return packages.get(module.partition(".")[0], min(packages.values()) and max(packages.values()))

    def _read(self, program: tuple[str, str], files: list[str]) -> None:
        option, target = program
        if option == "-m":
            is_own = self._module(target, "", is_main=True) == OWN
        elif option == "-c":
            self._block(ast.parse(target).body, _Module("<string>", "", True, self._own_names), "")
            is_own = True
        else:
            self._file(target, "", "", is_main=True)
            is_own = kind_of(target) == OWN and os.path.basename(os.path.dirname(target)) != "bin"
        if not is_own:
            # What ends an installed command's preamble is the call that goes on to load the user's files.
            self.summary["end"] = ""
        known, names = len(self.summary["sources"]), {file: name for name, file in self._own.items()}
        for file in [*files, *names]:
            self._file(file, names.get(file, ""), None if is_own else "")
        self.summary["is_own"], self.summary["is_host"] = is_own, not is_own and len(self.summary["sources"]) > known
        # A framework may call the functions that no line names.
        while any(node not in self._entered for found in self._functions.values() for node, _ in found):
            for name in list(self._functions):
                self._call(name, None)

    def _module(self, name: str, when: When, is_main: bool = False) -> str | None:
        """Reads it and its parents if they are the user's, or it is the program. The result is its kind, if found."""
        folders, kind, full = self._path, None, ""
        for part in name.split("."):
            full = f"{full}.{part}".lstrip(".")
            file = self._own.get(full) or _find(part, folders)
            if not file:
                return kind
            kind, folders = kind_of(file), [os.path.dirname(file)] if file.endswith("__init__.py") else []
            is_program = is_main and full == name and not folders
            if kind == OWN:
                self._own_names.add(full)
            elif not is_main:
                return kind
            if kind == OWN or is_program:
                self._file(file, full, when, is_program)
        return self._module(f"{name}.__main__", when, is_main) if is_main and folders else kind

    def _file(self, file: str, name: str, when: When, is_main: bool = False) -> None:
        if file in self.summary["sources"]:
            return
        self.summary["sources"][file], text = self._sources.get(file) or (stamps.of_file(file), stamps.read(file))
        if file.endswith((".so", ".pyd", ".pyc")):
            self._stop(os.path.basename(file))
        else:
            self._block(ast.parse(text, file).body, _Module(file, name, is_main, self._own_names), when)

    def _block(self, statements: Iterable[Any], module: _Module, when: When) -> None:
        for node in statements:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._import(node, module, when)
            elif isinstance(node, _FUNCTIONS):
                self._functions.setdefault(node.name, []).append((node, module))
                self._statement([*node.decorator_list, *node.args.defaults], module, when)
            elif isinstance(node, ast.If):
                self._branch(node, module, when)
            elif _has_statements(node):
                self._compound(node, module, when)
            else:
                self._statement([node], module, when)
                self._may_skip |= isinstance(node, ast.Return)

    def _branch(self, node: ast.If, module: _Module, when: When) -> None:
        self._statement([node.test], module, when)
        test = ast.dump(node.test)
        if module.name_of(node.test).endswith("TYPE_CHECKING"):
            self._block(node.orelse, module, when)
        elif isinstance(node.test, ast.Compare) and all(each in test for each in ("'__name__'", "'__main__'", "[Eq(")):
            self._block(node.body if module.is_main else node.orelse, module, when)
        else:
            fixed = module.fixed(node.test)
            for word, statements in (("if", node.body), ("unless", node.orelse)):
                self._block(statements, module, f"{when} {word} {fixed}" if fixed and when is not None else None)

    def _compound(self, node: Any, module: _Module, when: When) -> None:
        when = when if isinstance(node, (ast.Try, ast.ExceptHandler, ast.With, ast.ClassDef)) else None
        could_skip = self._may_skip
        self._may_skip |= isinstance(node, ast.ExceptHandler)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt) or _has_statements(child):
                self._block([child], module, when)
            # To name a base class is not to make one of its kind.
            elif not (isinstance(child, (ast.Name, ast.Attribute)) and child in getattr(node, "bases", ())):
                self._statement([child], module, when)
        self._may_skip = could_skip if isinstance(node, ast.ExceptHandler) else self._may_skip
        if isinstance(node, ast.ClassDef):
            special = (each for each in node.body if isinstance(each, _FUNCTIONS) and each.name.startswith("__"))
            self._functions.setdefault(node.name, []).extend((each, module) for each in special)

    def _import(self, node: ast.Import | ast.ImportFrom, module: _Module, when: When) -> None:
        for alias in node.names:
            name, top = alias.name, alias.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                base = module.package.rsplit(".", node.level - 1)[0] if node.level else ""
                name = ".".join(filter(None, (base, node.module, name)))
            module.imported[alias.asname or top] = name if alias.asname or isinstance(node, ast.ImportFrom) else top
            package = name.partition(".")[0]
            if (is_standard(name) and package not in self._own) or self._module(name, when) in (OWN, STANDARD):
                continue
            if when is None:
                # If it runs, it may patch the ones that follow.
                self._stop(module.place(node))
            length = self._add(f"import {name}{when}")
            for line in range(node.lineno, (getattr(node, "end_lineno", None) or node.lineno) + 1):
                self._lines.setdefault((module.file, line), {})[package] = length

    def _statement(self, parts: list[Any], module: _Module, when: When) -> None:
        setting = parts and when is not None and not self._may_skip and module.setting(parts[0])
        if setting and self._add(f"{setting[0]}{when}"):
            self.summary["fixed"].update(map(system.variable_name, setting[1]))
            return
        parents = {child: node for part in parts for node in ast.walk(part) for child in ast.iter_child_nodes(node)}
        nodes = [*parts, *parents]
        for node in nodes:
            for effect, name in module.effects(node, parents, when == ""):
                self._stop(module.place(node))
                if effect == SETS:
                    self.summary["varying"].setdefault(system.variable_name(name), module.place(node))
                else:
                    self.summary["touched"].setdefault(name, module.place(node))
        when = None if any(isinstance(node, _CONDITIONAL) for node in nodes) else when
        # Any function of the user's by this name may run, whether it is called here or only handed on.
        for node in (node for node in nodes if isinstance(node, (ast.Name, ast.Attribute))):
            if not module.is_foreign(module.name_of(node)):
                name = module.name_of(node).rpartition(".")[2] or getattr(node, "id", "") or getattr(node, "attr", "")
                self._call(name, when if getattr(parents.get(node), "func", None) is node else None)

    def _call(self, name: str, when: When) -> None:
        found = self._functions.get(name, [])
        for node, module in found:
            if node not in self._entered:
                self._entered.add(node)
                could_skip = self._may_skip
                self._statement([each for each in ast.walk(node.args) if isinstance(each, ast.arg)], module, None)
                self._block(node.body, module, when if len(found) == 1 and not node.decorator_list else None)
                self._may_skip = could_skip

    def _add(self, text: str) -> int:
        """The result is the preamble's new length, or 0 if it has ended."""
        if self.summary["end"]:
            return 0
        self.summary["preamble"].append(text)
        return len(self.summary["preamble"])

    def _stop(self, place: str) -> None:
        self.summary["end"] = self.summary["end"] or place


def _has_statements(node: ast.AST) -> bool:
    return isinstance(getattr(node, "body", None), list) or hasattr(node, "cases")


def _find(name: str, folders: list[str]) -> str | None:
    """A module's source, as Python would find it. A folder without __init__.py is the last choice."""
    places = [os.path.abspath(os.path.join(folder, name)) for folder in folders]
    files = (file for place in places for file in (place + _INIT, f"{place}.py") if os.path.isfile(file))
    return next(files, None) or next((place + _INIT for place in places if os.path.isdir(place)), None)
