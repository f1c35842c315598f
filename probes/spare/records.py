"""The plain data that the spare's processes send each other. Only the type checker imports this file."""

from __future__ import annotations

from typing import Optional, TypedDict

# A file's times and size, "folder", or None where there is nothing.
Stamp = object
# The time of a folder, and its entries.
Listing = tuple[int, set[str]]
# Files with their stamps and their text.
Sources = dict[str, tuple[Stamp, bytes]]
Variables = dict[bytes, bytes]
# None removes one.
Changes = dict[bytes, Optional[bytes]]


class Start(TypedDict):
    """A Python that is about to begin its program."""

    # Such as ("-m", "pytest"), ("-c", code) or ("", path).
    program: tuple[str, str]
    command: list[bytes]
    arguments: list[str]
    variables: Variables
    descriptors: list[int]
    blocked_signals: list[int]
    # The size of each standard stream that is a terminal.
    terminals: list[tuple[int, int] | None]
    # When `run` began, by time.monotonic, and when Python did, by the wall clock.
    launched: float
    started: float
    # The seconds that a plain start would have spent as well by now, in Python's own start and in any launcher.
    lead: float
    pid: int
    # It is a server that forks its engine.
    forks: bool
    # It has the arguments of the start before it. None if that left no keeper.
    repeats: bool | None
    # What a spare cannot take over, and so must have already, by its name for the user.
    process: dict[str, object]


class Import(TypedDict, total=False):
    """One that the program has made, other than while an installed module was loading."""

    name: str
    # None if it failed.
    kind: str | None
    # Only of the user's own modules.
    file: str
    # The user's innermost line, that line's bytecode operation, and whether no package lay between.
    place: tuple[str, int]
    operation: int
    direct: bool
    path: list[str]
    # What the program has changed since the import before.
    variables: Changes
    # A debugger, a profiler or a measure of coverage was at work; and the root logger let through more than warnings.
    traced: bool
    verbose: bool
    pid: int
    # The program had seeded Python's random numbers, or drawn any.
    after_random: bool
    # How long it took, and when it was done.
    seconds: float
    at: float
    # In a plan: the length of the preamble up to its statement, or 0 where a package has asked for it.
    preamble: int
    # It follows the whole preamble, and so may follow anything that the program does.
    late: bool


class Facts(TypedDict):
    """What one import did and depended on, in the spare."""

    modules: list[str]
    libraries: set[str]
    descriptors: set[int]
    files: dict[str, Stamp]
    folders: dict[str, Listing]
    # The top-level modules that it looked for, found or not.
    sought: set[str]
    # The variables that it read by name, and by a prefix.
    read: set[bytes]
    prefixes: set[bytes]
    reads_arguments: bool
    logs: bool


class Summary(TypedDict):
    """What outline.py finds in the user's source."""

    preamble: list[str]
    # The place of the statement that ends it.
    end: str
    # The variables that the preamble sets.
    fixed: set[bytes]
    # The variables that the rest may set, and the packages that it may configure, each with the first such place.
    varying: dict[bytes, str]
    touched: dict[str, str]
    sources: dict[str, Stamp]
    # The program is the user's own; or it is an installed one that loads files of the user's, as pytest does.
    is_own: bool
    is_host: bool


class Plan(TypedDict):
    """One keeper hands it to the next."""

    program: tuple[str, str]
    # The user's modules by name; their files, and any others with imports, in order; the import path.
    own: dict[str, str]
    files: list[str]
    path: list[str]
    rewritten: set[str]
    summary: Summary
    # For each folder from which a host loads files, the other sources in it.
    neighbours: dict[str, dict[str, Stamp]]
    imports: list[Import]
    # Why the imports after these are left to the program, their seconds, and the one that a spare has had to give up.
    cut: str
    left: float
    refused: str
