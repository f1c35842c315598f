"""What the sources observe and the rules conclude: frozen, typed, serialisable.

Saved reports must open in every later release, so a new field needs a default and a literal only gains values.
"""

from .capability import Capability, architecture_number, parse_capability, version_numbers
from .comparison import Change, Comparison, Difference, Part, Problem, Reading, Row, Side, Tally
from .evidence import Evidence
from .fixing import Check, Cure, FileChange, FixResult, LeftCache, Proposal, RegistryValue, Scope, Speedup, Trial
from .machine import MAX_CACHE_BYTES, Cache, Container, Driver, Gpu, Host, Place, Wsl
from .report import SCHEMA, Action, Finding, Recurrence, Remedy, Report, Severity, Share, made_now
from .signals import Signal, SignalKind
from .snapshot import Activity, CacheState, Candidate, Frame, Local, ProcessSnapshot, ThreadStack, Wait
from .software import (
    FRAMEWORK_TITLES,
    Dependency,
    Framework,
    FrameworkName,
    Installer,
    Interpreter,
    JitEstimate,
    Library,
    Package,
    UnreadableFile,
    Use,
    Verdict,
    runnable,
)
from .storage import UNSEEN_HOLDER, FileFacts, PlaceKind, WorkCache
from .timeline import (
    Basis,
    Confidence,
    Ending,
    Overhead,
    Program,
    Quote,
    Seconds,
    Stage,
    StageKind,
    Stall,
    Status,
    total_seconds,
)
from .warming import WRONG_RESULTS, LeftOut, WarmedLibrary, Warming
