"""Keeps the words of a command that are known to be harmless, and keeps the others out of the program's output."""

import contextlib
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from wslgpu_doctor.plumbing.launchers import PYTHON, program_name
from wslgpu_doctor.plumbing.masking import HIDDEN, is_credential, is_plain, masked
from wslgpu_doctor.plumbing.random_words import looks_random

IsPath = Callable[[str], bool]

_PYTHON = rf"{PYTHON.pattern}|py|pythonw|torchrun|deepspeed|accelerate"
# Launchers, servers and their subcommands, which may be on no PATH that the tool knows.
_KNOWN = re.compile(
    rf"{_PYTHON}|(?:ba|z)?sh|cd|env|uvx?|conda|poetry|pixi|docker|srun|mpirun|pytest|jupyter|vllm|sglang|ollama|uvicorn"
    r"|run|exec|launch|serve|server|start|train|fit|eval|predict|bench|chat|lab|notebook|--?|&&|\|\|?"
    r"|[\w./-]+\.(?:py|sh)"
)
_OPTION = re.compile(r"--[A-Za-z][\w.-]*|-[A-Za-z]|-[a-z]{2,3}")
_LONG_OPTION = re.compile(r"--[a-z][a-z_.-]*(?:=.*)?", re.DOTALL)
# --name=value, NAME=value, Hydra's +name=value, or -nvalue.
_ASSIGNMENT = re.compile(r"(?P<name>(?:--|\+{0,2})[A-Za-z_][\w./-]*=(?=[^=])|-[A-Za-z])(?P<value>.+)", re.DOTALL)
# Without strings and comments, code has nowhere to keep a secret.
_BARE_CODE = re.compile(r"(?!\w+$)(?!.*\d{8})[\w\s.,;:()\[\]=*+-]*", re.DOTALL)
_LONGEST_ORDINARY = 8
_PIECE = re.compile(r"""[^\s'"\\=:,;/@&?#<>()\[\]{}]+""")


def masked_command(words: Sequence[str], is_path: IsPath) -> tuple[str, ...]:
    """Word for word. `is_path` tells whether a word names a file, a folder or a program."""
    kept: list[str] = []
    # The runner is the last shell or Python named, until its script, module or code is.
    runner = last_option = ""
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        if previous.startswith("-"):
            last_option = "" if "=" in previous else previous
        # An option may take several values, and a number among them is still its own.
        option = last_option if previous == last_option or word.isdecimal() else ""
        if not index:
            # A process that sets its title has its whole command in one word.
            whole = is_path(word) or re.fullmatch(r"[^\s=]*", word)
            kept.append(masked(word) if whole else _masked_script(word, is_path))
        elif runner.endswith("sh") and re.fullmatch("-[a-z]{0,3}c", option):
            kept.append(_masked_script(word, is_path))
        elif re.fullmatch(_PYTHON, runner) and _is_code(word, option):
            kept.append(word)
        else:
            kept.append(_masked_word(word, option, is_path))
        name = program_name(word)
        if option in ("-c", "-m") or name.endswith((".py", ".sh")):
            runner = ""
        elif re.fullmatch(rf"{_PYTHON}|\w*sh", name):
            runner = name
    return tuple(kept)


def _masked_script(script: str, is_path: IsPath) -> str:
    with contextlib.suppress(ValueError):
        words = shlex.split(script)
        # After `env`, the first word is masked like any other, and may set a variable.
        kept = list(masked_command(["env", *words], is_path)[1:])
        return script if kept == words else " ".join(kept)
    return HIDDEN


def _is_code(word: str, option: str) -> bool:
    form = {"-m": re.compile(r"[A-Za-z_][\w.]*"), "-c": _BARE_CODE}.get(option.replace("--module", "-m"))
    return bool(form and form.fullmatch(word)) and masked(word) == word


def _masked_word(word: str, option: str, is_path: IsPath) -> str:
    if _is_harmless(word, option, is_path):
        return word
    if _takes_credential(option) and not _LONG_OPTION.fullmatch(word):
        return HIDDEN
    if _OPTION.fullmatch(word) and not looks_random(word):
        return word
    if (parts := _ASSIGNMENT.fullmatch(word)) and not looks_random(name := parts["name"]):
        return word if _is_harmless(parts["value"], name.rstrip("="), is_path) else name + HIDDEN
    return HIDDEN


def _takes_credential(option: str) -> bool:
    return option == "-p" or is_credential(option)


def _is_harmless(value: str, option: str, is_path: IsPath) -> bool:
    if _takes_credential(option):
        # A password may happen to be the name of a folder.
        return is_plain(value, "password") or (bool(re.search("[./]", value)) and is_path(value))
    return is_plain(value) or is_path(value) or bool(_KNOWN.fullmatch(value) and masked(value) == value)


def echo_masker(words: Sequence[str], kept: Sequence[str], environ: Mapping[str, str]) -> Callable[[str], str]:
    """Masks what a program prints of the words that were not kept, and of the credentials among its variables."""
    shown = set(_PIECE.findall(" ".join(kept)))
    values = {word[each.find(HIDDEN) :] for word, each in zip(words, kept, strict=True) if word != each}
    pieces = {piece for value in values for piece in _PIECE.findall(value)} - shown
    credentials = {
        piece
        for text in (" ".join(words), *map("=".join, environ.items()))
        for piece in set(_PIECE.findall(text)) - set(_PIECE.findall(masked(text)))
        if len(piece) >= 4 and not is_plain(piece, "password")
    }
    unusual = {each for each in values if len(each) > _LONGEST_ORDINARY}
    unusual |= {each for each in pieces if len(each) > 5 and not each.isalpha()}
    anywhere = _any_of((credentials - shown) | unusual)
    # An ordinary word goes only where it stands as a value.
    as_value = _any_of({each for each in values | pieces if not is_plain(each)})
    echo = re.compile(rf"""{anywhere}|(?<=['"=]){as_value}(?![^\s'",)])""")
    # The cut at the end of a long quote may fall inside a secret.
    return lambda text: re.sub(r"(?<!\S)\S+…$", "…", echo.sub(HIDDEN, text))


def _any_of(texts: set[str]) -> str:
    """A short one does not count inside another word."""
    forms = [
        re.escape(each) if len(each) > _LONGEST_ORDINARY else rf"(?<![^\W_]){re.escape(each)}(?![^\W_])"
        for each in sorted(texts, key=len, reverse=True)
    ]
    return f"(?:{'|'.join(forms) or '(?!)'})"
