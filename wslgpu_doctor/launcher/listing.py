"""The screen of `run --list`."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from wslgpu_doctor.launcher.history import History, history_folder
from wslgpu_doctor.launcher.local_copy import remote_models
from wslgpu_doctor.launcher.prefetch import model_files
from wslgpu_doctor.launcher.spares import spares_of
from wslgpu_doctor.plumbing.units import binary_size, counted, listed, rough_duration
from wslgpu_doctor.probes.spare.messages import proof  # type: ignore[import-not-found]
from wslgpu_doctor.render.screen import Page, Screen
from wslgpu_doctor.system.folders import abbreviated
from wslgpu_doctor.system.native import launching

_OF_A_START = ("plain", "served", "gain", "shortfall")
_STATES = {
    "learning": "comes when the start that is under way is over",
    "loading": "is importing",
    "resting": "comes back when the run that is under way ends",
}


def listing_text(environ: Mapping[str, str], screen: Screen) -> str:
    folder, page = history_folder(environ), Page(screen)
    histories = [each for each in History.all_in(folder) if each.totals.starts] if launching.is_ours(folder) else []
    if not histories:
        page.paragraph("Nothing is remembered yet. Start with: wslgpu-doctor run -- python train.py")
        return page.text()
    saved = sum(each.totals.saved_seconds for each in histories)
    starts = counted(sum(each.totals.starts for each in histories), "start")
    page.paragraph(f"Spares have saved {rough_duration(saved) if saved else 'no time yet'} in {starts}.", style="bold")
    # A spare that ends adds to its history too, which makes that command no more recent.
    for history in sorted(histories, key=lambda each: -each.last("start", each.path.stat().st_mtime)):
        page.gap()
        place = f"  in {abbreviated(Path(history.last('folder')), environ)}" if history.last("folder") else ""
        page.line((shlex.join(history.texts("command")) or "a command", "bold"), (place, "dim"))
        page.table([[(name, "dim"), text] for name, text in _rows(history, environ)], "<")
    return page.text()


def _rows(history: History, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    starts, from_spare, saved = history.totals
    name, value = next((fact for fact in reversed(history.facts) if fact[0] in _OF_A_START), ("", ""))
    # The totals count a start only when it has ended.
    from_spare += name == "served"
    yield "Starts", f"{starts}, {from_spare} from a spare" + (f"; {rough_duration(saved)} saved" if saved else "")
    if name == "plain":
        yield "Last start", f"plain: {value}"
    elif name == "shortfall":
        yield "Last start", f"from a spare: {value}"
    elif name:
        line = proof(*value) if name == "gain" else ""
        yield "Last start", f"from a spare: {line}" if line else "from a spare"
    spares, note = spares_of(history), history.last("spare")
    for spare in spares:
        yield "Spare", _STATES.get(spare.state) or f"waiting, with {binary_size(spare.memory)} (process {spare.pid})"
    if note and all(spare.state == "ready" for spare in spares):
        yield ("Not ahead", note) if spares else ("Spare", f"none: {note}")
    if files := model_files(history):
        yield "Reads ahead", f"{binary_size(sum(map(os.path.getsize, files)))} in {counted(len(files), 'file')}"
    if allowed := history.texts("allow"):
        yield "Trade-offs", listed(allowed)
    if "weight-loading" not in allowed and remote_models(history, environ):
        yield (
            "Offer",
            (
                "Its model lies on a slow drive. `run --allow weight-loading` keeps a copy on the local disk for this "
                "command. That takes the space, and misses what other programs later download of that model."
            ),
        )
