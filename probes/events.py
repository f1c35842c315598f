"""The one protocol from a child to the tool: JSON lines, appended to a file that the tool names."""

from __future__ import annotations

import os

# Importing json would cost a traced program milliseconds, and it may have a json.py of its own.
from _json import encode_basestring_ascii, make_encoder

from .own_system import system

_encode = make_encoder(None, repr, encode_basestring_ascii, None, ":", ",", False, False, True)


class Channel:
    path = ""
    clock = system.clock


def send(event: str, **fields: object) -> None:
    """One write to a file opened by name, since the program may close any descriptor, and may fork."""
    line = "".join(_encode({"event": event, "pid": os.getpid(), "at": Channel.clock(), **fields}, 0))
    descriptor = os.open(Channel.path, os.O_WRONLY | os.O_APPEND)
    try:
        system.take_turn(descriptor)
        os.write(descriptor, line.encode() + b"\n")
    finally:
        os.close(descriptor)


def fact(name: str, value: object) -> None:
    send("fact", name=name, value=value)
