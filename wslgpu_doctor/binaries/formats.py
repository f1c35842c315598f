"""Tells the kinds of file apart, and reads a binary of either system."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from wslgpu_doctor.binaries.binary import FATBIN_SECTION, Binary, BinaryError, named_as_binary, open_regular
from wslgpu_doctor.binaries.elf import ELF_MAGIC, lacks_fatbin, parse_elf

_PE_MAGIC = b"MZ"
_OTHER_FORMATS = {
    b"#!": "is a script, not a compiled program; for Python, name the environment with --python",
    b"PK": "is a zip archive; only a wheel, whose name ends in .whl, is read in place",
    b"!<": "is a static archive; name the program or library that it is linked into",
}
# Linker scripts and macOS's libraries end in .so too, and a link that was packed as a file holds its target's name.
_NO_BINARY = re.compile(
    rb"\s*(/\*|(INPUT|GROUP|OUTPUT_FORMAT)\b)|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|[\w./+-]+\.so[.\d]*$"
)


def read_binary(path: Path) -> Binary:
    with open_regular(path) as file:
        return _parse(path, file, os.fstat(file.fileno()).st_size)


def with_gpu_code(path: Path, file: BinaryIO, size: int) -> Binary | None:
    """For a file that a search found. None if it has no GPU code, or is no binary and does not claim to be one."""
    start = file.read(256)
    if start.startswith(ELF_MAGIC):
        if lacks_fatbin(file, size):
            return None
    elif not named_as_binary(path.name) or _NO_BINARY.match(start):
        return None
    binary = _parse(path, file, size)
    return binary if FATBIN_SECTION in binary.sections else None


def _parse(path: Path, file: BinaryIO, size: int) -> Binary:
    file.seek(0)
    start = file.read(4)
    if start == ELF_MAGIC:
        return parse_elf(path, file, size)
    if start.startswith(_PE_MAGIC):
        from wslgpu_doctor.binaries.pe import parse_pe

        return parse_pe(path, file, size)
    unknown = "is not an ELF or Windows library or program" if start else "is empty"
    raise BinaryError(path, _OTHER_FORMATS.get(start[:2], unknown))
