"""Takes home folders, user names and host names out of a report before it is saved."""

import contextlib
import getpass
import os
import platform
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from wslgpu_doctor.model.secrecy import without_secrets
from wslgpu_doctor.plumbing.shell_syntax import WINDOWS_SHELLS

Document = TypeVar("Document", bound=msgspec.Struct)

# These hold our own vocabulary, which a user called "torch" or a host called "gpu" must not disturb.
_FIXED_KEYS = re.compile(
    "basis|cause|code|confidence|created|grade|recurs|state|place|ready_by|installer|kind|shell|module_loading|part|platform|role|severity|side|source|status"
    "|outcome|lost_at|driver_model|unit|use|verdict|verdict_by_capability|framework|capability|compute_capability"
)
# Accounts and images are named so, but these point to no one, and paths and commands need them.
_NO_ONES_NAMES = ("", "nvidia", "cuda", "tensorflow", "torch", "pytorch", "python", "wsl")
_END = r"(?![^\s/\\:;,'\"`)\]>])"
_START = r"(?<![^\s=:;,'\"`(\[<>])"
_NAME = r"[^\0\s/\\:;,'\"`)\]>]+"
# A log may come from another machine, so the usual places of a home folder go as well.
_HOMES = (
    r"(?:/(?!opt/|usr/)[\w.-]+){0,3}?/(?:home\d*|homes|users)/(?:users/|local/)?"
    r"(?:(?:[A-Z][A-Z\d.-]+|[\w.-]+\.(?:com|edu|lan|local|net|org))[/\\])?"
)
_ANY_HOME = (
    rf"/root|(?!(?:/\w+)?/[a-z]/users/){_HOMES}{_NAME}|/Users/[^\s/]+"
    rf"|(?i:[\\/]+wsl(?:\$|\.localhost)[\\/]+{_NAME}[\\/]+home[\\/]+){_NAME}"
    r"|(?i:[a-z]:[\\/]+Users[\\/]+)(?:[^\\/:\n'\"]+(?=[\\/])|[^\s\\/]+)"
)
_WINDOWS_USER = re.compile(r"(?i)(/[a-z]/Users/)(?:[^/:\n'\"\0]+(?=/)|[^\s/'\"\0]+)")
# Wherever it stands, as in \\?\C:\Users or \\server\c$\Users.
_PROFILE = re.compile(r"""(?i)([:$]\\+Users\\+)(?:[^\\/:\n"\0]+(?=[\\/"])|[^\s\\/"\0]+)""")
_WINDOWS_WORD = re.compile(r'(?:"(?:`.|[^"])*"|[^\s"])+')
_HOST = r"(?<![\w.-])[A-Za-z][\w.-]*"
# As TensorFlow, torchrun and syslog name it; as NCCL and UCX do; as Open MPI does.
_LOGGED_HOST = re.compile(
    rf"(hostname: |for host: |on this host \(|\bhost +: |\d\d:\d\d:\d\d (?=\S+ [\w.-]+\[\d+\]: ))[\w.-]+"
    rf"|{_HOST}(?=:\d+:\d+ (?:\[\d+\]|NCCL)|:\d+ *:\d+:\d+\])|(?<=\[){_HOST}(?=:\d{{5,7}}\])"
)
_PROMPT = re.compile(r"\b[\w.-]+@[\w.-]+(?=:[~/])")

_SHELL_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|(?:\\.|[^'"\\])+""")
# Stands for another user's name. The shell refuses the command until OWNER is set.
_OTHER_USER = "\0${OWNER:?}\0"


class Identity(NamedTuple):
    home: str
    user: str
    host: str
    # How a shell gets the user's name back.
    user_expansion: str = "$USER"


def own_identity() -> Identity:
    user = ""
    # A container may run as a number that has no name.
    with contextlib.suppress(KeyError, OSError):
        user = getpass.getuser()
    expansion = "$USER" if os.environ.get("USER") == user else "$(id -un)"
    return Identity(os.path.expanduser("~").rstrip("/\\"), user, platform.node(), expansion)


def anonymous(document: Document, identity: Identity) -> Document:
    fields = msgspec.to_builtins(without_secrets(document))
    clean = partial(_cleaned, identity)
    clean_command = partial(_cleaned_command, identity, from_log=fields.get("source") == "analyze")
    if (shell := (fields.get("host") or fields.get("speedup") or {}).get("shell")) in WINDOWS_SHELLS:
        clean_command = partial(_cleaned_windows_command, identity, shell)
    return msgspec.convert(_walk(fields, clean, clean_command), type(document))


def _cleaned(identity: Identity, text: str) -> str:
    text = _folder(_ANY_HOME).sub("~", _without_own_home(text, identity, "~"))
    text = _PROFILE.sub(r"\1<user>", text)
    text = _PROMPT.sub("<user>@<host>", text)
    text = _LOGGED_HOST.sub(r"\1<host>", _WINDOWS_USER.sub(r"\1<user>", text))
    return _without_own_names(text, identity, "<user>", "<host>", "<host>")


def _cleaned_command(identity: Identity, command: str, *, from_log: bool) -> str:
    """A shell would read <user> as redirections, so each name becomes an expansion that gives it back.

    Expansions stand between NULs until the quoting around them is known.
    """
    command = _without_own_home(command, identity, "\0$HOME\0")
    if from_log:
        # Its commands are for the machine that wrote it, where that home is the user's own.
        command = _folder(_ANY_HOME).sub("\0$HOME\0", command)
    expansions = (identity.user_expansion, "$(uname -n)", "$(uname -n | cut -d. -f1)")
    command = _without_own_names(command, identity, *(f"\0{expansion}\0" for expansion in expansions))
    if identity.user == "root":
        # /root is the same folder on every machine, and names no one.
        command = _folder(re.escape(f"/\0{identity.user_expansion}\0")).sub("/root", command)
    command = _folder(rf"({_HOMES}){_NAME}").sub(rf"\1{_OTHER_USER}", command)
    command = _SHELL_PIECE.sub(_with_expansions, _WINDOWS_USER.sub(rf"\1{_OTHER_USER}", command))
    # A shell expands ~ only at the start of a word, and outside quotes.
    return re.sub(r"""(?<!\S)(?:'')?"\$HOME"('?)/""", r"~/\1", command).replace("\0", "")


def _cleaned_windows_command(identity: Identity, shell: str, command: str) -> str:
    """Both shells expand a variable inside double quotes, where <user> is only text."""
    home, user = ("%USERPROFILE%", "%USERNAME%") if shell == "cmd" else ("$HOME", "${env:USERNAME}")

    def cleaned(match: re.Match[str]) -> str:
        word = _PROFILE.sub(r"\1<user>", _without_own_home(match[0], identity, home))
        word = _without_own_names(word, identity, user, "<host>", "<host>")
        if word == match[0] or '"' in word:
            return word
        return f'& "{word}"' if shell == "powershell" and not match.start() else f'"{word}"'

    return _WINDOWS_WORD.sub(cleaned, command)


def _with_expansions(piece: re.Match[str]) -> str:
    form = {"'": r"""'"\1"'""", '"': r'\1""'}.get(piece[0][0], r'"\1"')
    return re.sub("\0(.*?)\0", form, piece[0])


def _folder(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{_START}|(?<=file://))(?:{pattern}){_END}")


def _without_own_home(text: str, identity: Identity, mask: str) -> str:
    # Windows ignores case, and takes either slash.
    home = re.escape(identity.home)
    home = "(?i:{})".format(home.replace(r"\\", r"[\\/]+")) if identity.home[1:2] == ":" else home
    return _folder(home).sub(mask, text) if len(identity.home) > 1 else text


def _without_own_names(text: str, identity: Identity, user: str, host: str, short_host: str) -> str:
    names = {identity.host: host}
    names.setdefault(identity.host.partition(".")[0], short_host)
    names = {name: mask for name, mask in (names | {identity.user: user}).items() if name not in _NO_ONES_NAMES}
    # A Windows account's name may hold spaces.
    text = text.replace(identity.user, user) if " " in identity.user else text
    return re.sub(r"\S+", lambda word: _masked(word[0], names), text)


def _masked(word: str, names: dict[str, str]) -> str:
    """A name that could be an ordinary word goes only where it stands as a name: in a path, or beside an @."""
    is_place = re.search(r"[/\\@]", word)
    for name, mask in names.items():
        if name in word and (is_place or not name.isalpha()):
            word = re.sub(rf"(?<![A-Za-z0-9<]){re.escape(name)}(?![A-Za-z0-9>])", mask, word)
    return word


def _walk(value: Any, clean: Callable[[str], str], clean_command: Callable[[str], str], key: str = "") -> Any:
    if _FIXED_KEYS.fullmatch(key):
        return value
    if isinstance(value, dict):
        return {name: _walk(item, clean, clean_command, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_walk(item, clean, clean_command, key) for item in value]
    if not isinstance(value, str):
        return value
    # A file name that is not UTF-8 could not be saved otherwise.
    return (clean_command if key in ("commands", "with_trade_offs") else clean)(
        value.encode(errors="backslashreplace").decode()
    )
