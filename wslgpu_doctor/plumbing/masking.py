"""Keeps the words of a text that are known to be harmless: those that can be read, in a place that may be shown.

Any word could be a password, so one also goes for where it stands: as the value of a credential or an option, or in a
URL's user part, query or fragment. Every pattern here takes linear time.
"""

import re
from collections.abc import Callable

from wslgpu_doctor.plumbing.random_words import looks_random

HIDDEN = "<hidden>"

_NUMBER = r"[-+]?(?:\d{1,7}(?:\.\d{0,9})?|\.\d{1,9})(?:[eE][-+]?\d{1,3})?(?:[kKmMgGtT]i?[bB]?|m?s|%)?"
_SWITCH = r"(?i:true|false|yes|no|on|off|none|null|auto)|[01]|<hidden>|<secret>|\*+|"
_DEVICE = r"all|cpu|gpu|nvidia|cuda(?::\d\d?)?|(?:sm|compute)_\d{2,3}a?|(?:b?float|fp|bf|int)\d\d?"
_PLAIN = re.compile(rf"{_SWITCH}|{_NUMBER}(?:[,x]{_NUMBER}){{0,15}}|{_DEVICE}")
_CREDENTIAL = re.compile(
    r"passw|passphrase|secret|credential|(?:api|access|auth)_?(?:keys|tokens)"
    r"|(?:token|key|(?<!by)pass|pwd|auth|authorization|cookies?|signature|session_?id|connection_string"
    r"|(?<![a-z])(?:pw|pin|otp|sig|creds?|bearer|jwt|pat|sas|dsn|(?:access|auth)_code))(?:_?(?:id|value|str|b64|\d+))?$"
)

# Behind a slash it names a file, and behind a dollar sign it has no value yet.
_NAME = r"(?<![\w./$-])(?P<name>-{0,2}[A-Za-z_][\w-]*(?:\.\w[\w-]*)*)"
# What joins a name to its value in code, JSON, YAML, XML, a header, a table or a list of arguments.
_JOINT = r"""(?:\\?['"]\]?)?(?: ?\.{3,} |[ \t]{0,80}(?:=>?|:(?!:)|[|│])|>(?!\s)|,(?= ?b?\\?['"])|\t|  )[ \t]*"""
_NAMED = re.compile(rf"{_NAME}(?P<joint>{_JOINT}| )?")
_QUOTED = r"""\\"(?:(?!\\").)*(?:\\")?|"(?:\\.|[^"])*"?|'(?:\\.|[^'])*'?"""
_WORD = re.compile(rf"""(?:b?(?:{_QUOTED}))+(?:[^\s,;)\]}}]\S*)?|\S+?(?=['"]?(?:[,;)\]}}]{{0,3}}(?:\s|$)|</))""")
# After a colon, a value may have spaces, as in "Basic dXNlcg==".
_PHRASE = re.compile(r"""[^\s'"].*?(?=[,.] | [(|│]|(?<!;) [\w-]{1,40}=[^\s=]|['"](?:[,)\]}]|$)|$)""", re.MULTILINE)
_BRACKETED = re.compile(r"[\w.]{0,40}[(\[{]")
_BRACKET = re.compile(rf"{_QUOTED}|([(\[{{])|([)\]}}])")
_DURATION = re.compile(r"\d{1,9}\.\d{1,9}\b|\d{1,9} ?m?s\b")

# Without its scheme and host in the messages of urllib3 and of servers.
_URL = re.compile(r"""(?:(?<=://)|(?<=url: )/|(?<=GET )/|(?<=POST )/)(?:<\w+>|[^\s<>"])+""")
# Up to its @, or to the end of a line that was cut before that.
_USER_PART = re.compile(r"^(?:[^/:]*:(?!\d+/).*|[^/]*)(?=@)|^[\w.%-]+:(?![\d<]+(?:\W|$)|\{)[^/]+$")
_LOGIN = re.compile(r"""(?<![^\s='"])[\w.-]+:(?!//)[^\s'"@/]{1,200}(?=@(?!sha256:)\w)""")
_QUERY = re.compile(r"""(?<=\w\?)(?=[\w.%-]{1,80}=)[^\s'"]+""")
_ROOT = r"(?:~|\.\.?|[A-Za-z]:)?[/\\]"
_PATH = re.compile(
    rf"{_ROOT}[\w ./\\<>+-]+|[\w./-]+\.(?:py|sh|ya?ml|json|toml|txt|csv|pth?|ckpt|gguf|safetensors|cu|cpp|s?o)"
)
_PATH_OR_WORD = re.compile(rf"""(?<![\w+/\\-])(?P<path>{_ROOT}(?P<top>[\w+-]*)[^\s'"=,;]*)|[\w+/-]+""")
_OPTION = re.compile(r"--(?!version|help).+|-[A-Za-z]")
# What follows an option that has no value: another, or the rest of a sentence such as "add --eager to skip it".
_NO_VALUE = re.compile(
    r"""['"]?--?[a-z]|[(&|]|(?:a|and|argument|as|flag|for|from|if|in|is|option|or|the|to|was|when|with)(?!\S)"""
)
_PLAIN_WORDS = re.compile(r"(?:[ (]+-{0,2}[A-Za-z]{1,12}:?(?= )){0,3}[ (]+")
_PLAIN_WORD = re.compile(r"(?:[A-Z]?[a-z]*|--[a-z-]+|[A-Z_]+s?|\d{1,3}|\d+\.\d+\w*|\w+\.py:\d+)\W?")


def is_credential(name: str) -> bool:
    if name.endswith(("Error", "Exception", "Warning", ".py", ".cc")):
        return False
    return bool(_CREDENTIAL.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()))


def is_plain(value: str, name: str = "") -> bool:
    """A switch, a short number or a device. A credential can be a number, as a PIN is."""
    return bool(re.fullmatch(_SWITCH, value) if is_credential(name) else _PLAIN.fullmatch(value))


def looks_like_path(word: str) -> bool:
    """For a word from another machine, where there is no file to look for."""
    return bool(_PATH.fullmatch(word)) and _PATH_OR_WORD.sub(_readable, word) == word


def without_credentials(text: str) -> str:
    """Masks by position alone, as after `token=`. The tool's own commands may hold random-looking paths."""
    text = _QUERY.sub(HIDDEN, _LOGIN.sub(HIDDEN, _URL.sub(_bare_url, text)))
    return _without_values(text, _credential_value)


def masked(text: str) -> str:
    """For any text, the tool's own too."""
    return _PATH_OR_WORD.sub(_readable, without_credentials(text))


def masked_quote(text: str) -> str:
    """For another program's words, which may echo a command, or give a credential in a sentence."""
    return _without_values(masked(text), _other_value)


def _bare_url(match: re.Match[str]) -> str:
    url = match[0].rstrip("'.,:;)]")
    bare = re.sub(r"([?#]).+", rf"\1{HIDDEN}", _USER_PART.sub(HIDDEN, url))
    # A webhook has its key in its path.
    return re.sub(r"[\w+-]+", lambda part: HIDDEN if looks_random(part[0]) else part[0], bare) + match[0][len(url) :]


def _readable(word: re.Match[str]) -> str:
    """Caches name their folders by hashes, so a path stays whole. A key in base64 may begin with a slash too."""
    is_value = word.string.endswith(("=", "'", '"'), 0, word.start())
    if word["path"]:
        return HIDDEN if looks_random(word["top"]) or ("+" in word["top"] and looks_random(word[0])) else word[0]
    return HIDDEN if len(word[0]) >= 8 and looks_random(word[0], 8 if is_value else 12) else word[0]


def _without_values(text: str, value_of: Callable[[re.Match[str]], tuple[int, int] | None]) -> str:
    """`value_of` gives the span of what a name stands for, if that must go."""
    kept, done, position = [], 0, 0
    while named := _NAMED.search(text, position):
        position = named.end("name")
        if span := value_of(named):
            start, position = span
            value = text[start:position]
            quote = value[0] if value[0] in "'\"" and value[0] == value[-1] else ""
            kept.append(text[done:start] + (value if _may_stay(value, named["name"]) else quote + HIDDEN + quote))
            done = position
    return "".join(kept) + text[done:]


def _may_stay(value: str, name: str) -> bool:
    value = value.rstrip(".`").strip("\\'\"[]{}()")
    return is_plain(value, name) or looks_like_path(value)


def _credential_value(named: re.Match[str]) -> tuple[int, int] | None:
    text, name, joint, start = named.string, named["name"], named["joint"], named.end()
    if not (joint and is_credential(name)) or _DURATION.match(text, start):
        return None
    if joint == " " and not (name == "Bearer" or (name[0] == "-" and not text.startswith("--", start))):
        return None
    if opening := _BRACKETED.match(text, start):
        depth = 0
        for bracket in _BRACKET.finditer(text, opening.end() - 1):
            depth += bool(bracket[1]) - bool(bracket[2])
            if not depth:
                return start, bracket.end()
        return start, len(text)
    is_phrase = not (joint == " " or joint.endswith(("=", ">")) or re.match(r"""b?\\?['"]""", text[start : start + 3]))
    value = (_PHRASE if is_phrase else _WORD).match(text, start)
    return value and value.span()


def _other_value(named: re.Match[str]) -> tuple[int, int] | None:
    text, name, joint = named.string, named["name"], named["joint"]
    if re.fullmatch(r"-p(?![a-z-]{1,7}$).+", name):
        # As mysql and 7z take a password. Compilers have -pthread and -pipe.
        return (value := _WORD.match(text, named.start() + 2)) and value.span()
    if _OPTION.fullmatch(name) and joint in (" ", "=", "', ", '", ', '",'):
        value = None if _NO_VALUE.match(text, named.end()) else _WORD.match(text, named.end())
        return value and value.span()
    if name.lower() in ("login", "basic", "echo") or (is_credential(name) and name.lower() != "pass"):
        # In "the token for bob is s3cret", it is the first thing that is not a plain word.
        gap = _PLAIN_WORDS.match(text, named.end("name"))
        value = gap and _WORD.match(text, gap.end())
        return value.span() if value and not _PLAIN_WORD.fullmatch(value[0]) else None
    return None
