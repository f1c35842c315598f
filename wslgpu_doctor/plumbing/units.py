"""Seconds, bytes and lists in the words that every screen uses."""

import signal
from collections.abc import Sequence

MIB = 1024**2
GIB = 1024**3


def duration(seconds: float) -> str:
    """A measured time."""
    if seconds < 0.001:
        return f"{seconds * 1e6:.1f} µs" if seconds < 0.0001 else f"{seconds * 1e3:.1f} ms"
    if seconds < 0.9995:
        return f"{seconds * 1e3:.0f} ms"
    return f"{seconds:.1f} s"


def rough_duration(seconds: float) -> str:
    """An estimate or a total, without digits that would claim too much."""
    if seconds < 9.95:
        return duration(seconds)
    return f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} min"


def megabytes(size: int) -> str:
    """A size of code, in decimal units."""
    return f"{size / 1e6:.1f} MB" if size >= 100_000 or size == 0 else f"{size / 1e3:.1f} kB"


def binary_size(size: int) -> str:
    """A size of cache or memory, in the powers of 1024 that their limits use."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (1024, "KiB")):
        if size >= unit:
            return f"{size / unit:.{0 if size >= 100 * unit else 1}f}".removesuffix(".0") + f" {name}"
    return f"{size} bytes"


def listed(names: Sequence[str], most: int | None = None) -> str:
    """a, b and c; or past `most` items, a, b and 3 more"""
    if most and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shortened(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def describe_exit(status: int) -> str:
    # Windows ends a crashed process with an NTSTATUS, which is known by its hexadecimal form.
    if status >= 0x80000000:
        return f"crashed with code 0x{status:X}"
    names = {-number.value: number.name for number in signal.Signals}
    return f"killed by {names.get(status, f'signal {-status}')}" if status < 0 else f"exited with status {status}"
