"""Reads Linux programs and libraries."""

import struct
from pathlib import Path
from typing import BinaryIO

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import StringTableSection

from wslgpu_doctor.binaries.binary import FATBIN_SECTION, Binary, BinaryError, Section, Unsupported, open_regular

ELF_MAGIC = b"\x7fELF"
# pyelftools trusts a file's sizes and offsets, so damage surfaces as any of these.
_DAMAGE = (ELFError, struct.error, ValueError, OverflowError, AssertionError, AttributeError, TypeError, OSError)
# Address, kind, value.
_RELOCATION = struct.Struct("<QQQ")
# Of a 64-bit, little-endian file: where its section table lies, an entry's size, their number, and that of the names.
_HEADER = struct.Struct("<4x2s34xQ10xHHH")
# Offset, size.
_SECTION = struct.Struct("<24xQQ24x")
_LONGEST_NAMES = 1 << 16


def is_elf(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            return file.read(4) == ELF_MAGIC
    except BinaryError:
        return False


def parse_elf(path: Path, file: BinaryIO, size: int) -> Binary:
    try:
        return _parse(path, ELFFile(file), size)
    except _DAMAGE as error:
        # pyelftools wraps what the file itself raises, as a wheel's member does.
        cause: BaseException | None = error
        while cause := cause and cause.__context__:
            if isinstance(cause, BinaryError):
                raise cause from None
        raise BinaryError(path, "is corrupt or cut off: its ELF headers cannot be read; reinstall it") from error


def lacks_fatbin(file: BinaryIO, size: int) -> bool:
    """Spares most of an environment's libraries the milliseconds of a full parse. False when in doubt."""
    try:
        file.seek(0)
        layout, table, entry_size, count, names = _HEADER.unpack(file.read(_HEADER.size))
        if layout != b"\2\1" or names >= count or table + count * entry_size > size:
            return False
        file.seek(table + names * entry_size)
        start, length = _SECTION.unpack(file.read(_SECTION.size))
    except struct.error:
        return False
    if start + length > size or length > _LONGEST_NAMES:
        return False
    file.seek(start)
    text = file.read(length)
    return b".shstrtab" in text and FATBIN_SECTION.encode() not in text


def relocated_pointer(file: BinaryIO, elf: Binary, address: int) -> int:
    """What the loader writes to an address. LLVM's linker leaves zero there, and the value in the relocations alone."""
    start, end, _ = elf.sections.get(".rela.dyn", (0, 0, 0))
    step = _RELOCATION.size << 15
    for offset in range(start, end, step):
        file.seek(offset)
        chunk = file.read(min(step, end - offset))
        if struct.pack("<Q", address) in chunk:
            for target, _, value in _RELOCATION.iter_unpack(chunk[: len(chunk) - len(chunk) % _RELOCATION.size]):
                if target == address:
                    return int(value)
    return 0


def _parse(path: Path, elf: ELFFile, size: int) -> Binary:
    if elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"] > size:
        raise BinaryError(path, f"is cut off after {size} bytes; download or install it again")
    if not elf["e_shnum"]:
        raise Unsupported(path, "has no section table, so its GPU code cannot be located")
    sections: dict[str, Section] = {}
    tags: dict[str, list[str]] = {"needed": [], "soname": [], "rpath": [], "runpath": []}
    names = elf.get_section(elf.get_shstrndx())
    assert isinstance(names, StringTableSection)
    for index in range(elf["e_shnum"]):
        # Only the header: building every section object would parse whole hash tables.
        header = elf._get_section_header(index)
        if header["sh_type"] == "SHT_NOBITS":
            continue
        span = Section(header["sh_offset"], header["sh_offset"] + header["sh_size"], header["sh_addr"])
        if span.end > size:
            raise BinaryError(path, "is corrupt or cut off: a section lies past its end; reinstall it")
        sections[names.get_string(header["sh_name"])] = span
        if header["sh_type"] == "SHT_DYNAMIC" and isinstance(section := elf.get_section(index), DynamicSection):
            for tag in section.iter_tags():
                if (key := str(tag["d_tag"]).removeprefix("DT_").lower()) in tags:
                    tags[key].append(getattr(tag, key))
    return Binary(
        path=path,
        is_program=".interp" in sections and not tags["soname"],
        soname=next(iter(tags["soname"]), None),
        needed=tuple(tags["needed"]),
        rpath=tuple(folder for entry in tags["rpath"] for folder in entry.split(":")),
        runpath=tuple(folder for entry in tags["runpath"] for folder in entry.split(":")),
        sections=sections,
    )
