"""The patterns with which a program opens its start and ends it."""

from wslgpu_doctor.applications import APPLICATIONS
from wslgpu_doctor.logs.patterns import Pattern as W

# Any program that does its work is ready, whatever else it has left unsaid.
AT_WORK = 9

OPENINGS = (
    *(W("opens", pattern, by=each.name, words=pattern) for each in APPLICATIONS for pattern in each.opens),
    *(W("names", pattern, by=each.name) for each in APPLICATIONS for pattern in each.prints),
)
READY = (
    *(
        W("serves", pattern, server=each.name, rank=str(rank))
        for each in APPLICATIONS
        for rank, pattern in enumerate(each.ready)
    ),
    W("serves", r"listening (?:on|at):? (?:port|https?:|[\d\[:]|localhost)"),
    W("serves", "running on https?://"),
    W("serves", r"(?:server|service|model|application|app|worker|pipeline) (?:is )?(?:now )?ready\b"),
    *(
        W("serves", rf"\b{who} (?:is |has )?(?:now )?(?:loaded|started|running|up)\b")
        for who in ("server", "service", "application", "app")
    ),
    W("serves", "startup complete"),
    W("serves", r"[:\]|-]\x20ready[.!]?(?![^\n])"),
    W("serves", "waiting for (?:new |incoming )?(?:requests|connections|jobs|tasks)"),
    W("serves", "session successfully initialized"),
    W("serves", "ready (?:to (?:accept|serve|receive)|for (?:requests|inference|connections))"),
    W("serves", r"\"get /\S{0,200} http/[\d.]{1,3}\" 200", request="yes"),
    W("works", r"\"post /\S{0,200} http/[\d.]{1,3}\" 200", request="yes"),
    W("works", r"\[gin\] [^\n]{20,30}\| 200 \|", request="yes"),
    W("works", r"(?<![a-z])loss['\"]? [=:]? \d{1,9}\.\d\d"),
    W("works", r"(?:received|incoming|new) (?:a )?request\b", request="yes"),
    W("works", r"prompt eval time = \d"),
    W("works", "avg prompt throughput"),
    # The line that announces the first step ends the set-up, though that step may still fail.
    W("begins-work", r"(?<!\w)epoch[\s:\[]{0,3}\d{1,6} (?:/ \d|of \d|[\]:|])"),
    W("begins-work", r"(?<!\w)step[\s:\[]{0,3}\d{1,9} / \d{3}"),
    W("begins-work", r"(?<!\w)iter(?:ation)?[\s:\[]{0,3}\d{1,9} / \d{3}"),
    W("begins-work", r"\*\*\* running (?:training|evaluation|prediction)"),
    W("begins-work", r"(?:start|starting|begin|beginning) (?:the |of )?training\b"),
    W("begins-work", r"training (?:has )?(?:start(?:s|ed)|begins)\b"),
    W("begins-work", r"\b(?:run|train|training|epoch)_start\"?(?![\w\"]| [=:])"),
)
