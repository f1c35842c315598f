"""What `fix` and `speedup` offer, and what they did."""

from typing import Literal

from msgspec import Struct

from wslgpu_doctor.model.report import Action, Finding, Recurrence, Remedy
from wslgpu_doctor.model.timeline import Basis, Seconds
from wslgpu_doctor.plumbing.shell_syntax import ShellSyntax

Scope = Literal["shell", "env"]


class Cure(Struct, frozen=True, kw_only=True):
    # The finding that it answers.
    code: str
    action: Action


class Proposal(Struct, frozen=True, kw_only=True):
    headline: str
    cures: tuple[Cure, ...]
    # The problems that none of them ends.
    remaining: tuple[Finding, ...]


class LeftCache(Struct, frozen=True, kw_only=True):
    """What an undo leaves, since deleting it would only cost time."""

    title: str
    # What removes it.
    commands: tuple[str, ...]


class RegistryValue(Struct, frozen=True):
    text: str
    # Windows replaces each %NAME% in it.
    expands: bool = False


class FileChange(Struct, frozen=True, kw_only=True):
    path: str
    action: Literal["create", "change", "delete", "keep"]
    # The lines of a unified diff.
    diff: tuple[str, ...] = ()
    # `path` is then a key, and the lines are its variables.
    in_registry: bool = False


class Check(Struct, frozen=True, kw_only=True):
    """What a fresh process was started to show."""

    # Such as "a new login bash".
    process: str
    status: Literal["ok", "overridden", "no-answer"]
    # What it has instead, and the lines that may be why.
    detail: str = ""


class FixResult(Struct, frozen=True, kw_only=True):
    undone: bool = False
    # Variables and their values.
    settings: dict[str, str] = {}
    dry_run: bool = False
    files: tuple[FileChange, ...] = ()
    # What was done beside the settings, in a sentence each.
    deeds: tuple[str, ...] = ()
    left: tuple[LeftCache, ...] = ()
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    # The environment that was changed, if it was not the shell.
    environment: str | None = None
    # What brings the shell that is open now into line.
    commands: tuple[str, ...] = ()
    # Trade-offs are never stored. This line gives them to the one command that takes the place of COMMAND.
    with_trade_offs: str | None = None
    # The build that was warmed computes wrongly.
    wrong: Finding | None = None

    @property
    def changed(self) -> bool:
        return any(file.action != "keep" for file in self.files)


class Trial(Struct, frozen=True, kw_only=True):
    """What came of one cure."""

    cure: Cure
    # "later" is as fast as a plain second start, and stays so when the temporary folder is emptied.
    # "unmeasured" was kept after a single start.
    outcome: Literal["gained", "later", "no-gain", "declined", "unmeasured"]
    seconds: Seconds | None = None
    basis: Basis = "measured"
    # When the time that it saves would otherwise be spent.
    recurs: Recurrence | None = None
    # What ends the gain. With None, it lasts through a reboot and into a new container.
    lost_at: Literal["reboot", "new-container", "driver-update"] | None = None


class Speedup(Struct, frozen=True, kw_only=True):
    """What `speedup` adds to its comparison."""

    starts: int
    trials: tuple[Trial, ...] = ()
    # The problems that are left, with what only the user can do.
    remaining: tuple[Finding, ...] = ()
    kept: FixResult | None = None
    # What `run` would save on top of the cures.
    offer: Remedy | None = None
    # The syntax of its commands.
    shell: ShellSyntax = "sh"

    @property
    def computes_wrongly(self) -> bool:
        return any(each.code == "wrong-result" and each.severity == "error" for each in self.remaining)
