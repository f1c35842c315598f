"""What the hook and the program's own words know better than samples do."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from wslgpu_doctor.causes import CAUSES
from wslgpu_doctor.causes.cause import Attribution
from wslgpu_doctor.causes.imports import IMPORT
from wslgpu_doctor.causes.no_bytecode import NO_BYTECODE
from wslgpu_doctor.causes.ptx_jit import PTX_JIT
from wslgpu_doctor.plumbing.units import counted
from wslgpu_doctor.trace.server_log import Stated
from wslgpu_doctor.trace.spans import Span


def with_exact_bytecode(found: Sequence[Span], compiled: Sequence[tuple[float, float]]) -> list[Span]:
    """Splits each stretch of importing by the time that it really spent compiling, given as ends and seconds."""
    ends = [end for end, _ in compiled]
    totals = list(accumulate((seconds for _, seconds in compiled), initial=0.0))
    compiling = Attribution(NO_BYTECODE, "certain", NO_BYTECODE.doing, f"It compiled {counted(len(ends), 'module')}.")
    result, owed = [], 0.0
    for span in found:
        if span.attribution.cause not in (IMPORT, NO_BYTECODE):
            result.append(span)
            continue
        # A large module may take longer than the stretch in which it ends.
        owed += totals[bisect_right(ends, span.end)] - totals[bisect_right(ends, span.start)]
        border = min(span.start + owed, span.end)
        owed -= border - span.start
        found_as = span.attribution
        rest = found_as if found_as.cause is IMPORT else found_as._replace(cause=IMPORT, doing=IMPORT.doing, reason="")
        pieces = (
            Span(span.start, border, compiling._replace(subject=found_as.subject)),
            Span(border, span.end, rest),
        )
        result += [piece for piece in pieces if piece.end > piece.start]
    return result


def with_announcements(found: Sequence[Span], heard: Mapping[bytes, Sequence[float]]) -> list[Span]:
    """A wait with no known cause belongs to the one that the program announced during it."""
    result = list(found)
    for cause in CAUSES:
        said = Attribution(cause, "certain", cause.doing, f'It printed "{cause.announced_by}".')
        for moment in heard.get(cause.announced_by.encode(), ()):
            inside = [index for index, each in enumerate(found) if each.start <= moment < each.end]
            for step in (-1, 1) if inside else ():
                # One call of the framework is in turn busy and waiting.
                index, location = inside[0], found[inside[0]].attribution.location
                while (
                    0 <= index < len(found)
                    and not (own := found[index].attribution).cause.code
                    and own.location == location
                ):
                    result[index] = found[index]._replace(attribution=said._replace(location=location))
                    index += step
    return result


def with_stated(found: Sequence[Span], stated: Sequence[Stated]) -> list[Span]:
    """A part that the server has timed is as long as it says, unless most of that was a wait of another kind."""
    result = list(found)
    for start, end, cause, subject in stated:
        inside = [
            each._replace(start=max(each.start, start), end=min(each.end, end))
            for each in result
            if each.start < end and start < each.end
        ]
        others = (each for each in inside if each.attribution.cause.code and each.attribution.cause is not cause)
        if not inside or sum(each.end - each.start for each in others) > (end - start) / 2:
            continue
        own = next((each.attribution for each in inside if each.attribution.cause is cause), None)
        said = own or Attribution(cause, "certain", cause.doing, "Its log says so.", subject=subject)
        result = [
            *(each._replace(end=min(each.end, start)) for each in result if each.start < start),
            *(
                each if each.attribution.cause in (cause, PTX_JIT) else each._replace(attribution=said)
                for each in inside
            ),
            *(each._replace(start=max(each.start, end)) for each in result if each.end > end),
        ]
    return result
