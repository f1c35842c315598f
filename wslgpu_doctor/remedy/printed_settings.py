"""`fix --print`: settings as lines for a shell or a batch script, and as comments for containers."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from wslgpu_doctor.cuda.variables import LIMIT
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.plumbing.shell_syntax import WINDOWS_SHELLS, assignment
from wslgpu_doctor.remedy import caches
from wslgpu_doctor.remedy.settings import cautions
from wslgpu_doctor.rules.cache_faults import VOLUME_FLAGS
from wslgpu_doctor.system.host import read_host, shell_syntax

_VOLUME = "gpu-caches"


def shell_lines(settings: Mapping[str, str], folder: Path | None, environ: Mapping[str, str]) -> list[str]:
    """For `eval`, so all but the settings is a comment."""
    syntax, comments = shell_syntax(environ), []
    if folder and syntax not in WINDOWS_SHELLS:
        comments = list(_for_containers(settings, folder))
    elif not folder and read_host(environ).container:
        comments = [
            "A new container starts with an empty cache. To keep it in a volume, add to docker run:",
            f"  {VOLUME_FLAGS}{settings[LIMIT]}",
        ]
    lines = [assignment(name, value, syntax) for name, value in settings.items()]
    return lines + [f"# {comment}" for comment in comments]


def warnings(settings: Mapping[str, str], environ: Mapping[str, str]) -> Iterator[str]:
    """These only warn, since the lines may be meant for another machine."""
    try:
        caches.check_usable(caches.folders_in(settings))
    except DoctorError as error:
        yield f"Here, {error}."
    else:
        yield from cautions(settings, environ)
    for name in filter(caches.suits_one_environment, settings):
        yield f"Use {name} only with this environment: its builds do not suit another."


def _for_containers(settings: Mapping[str, str], folder: Path) -> Iterator[str]:
    mount = f"{_VOLUME}:{folder}"
    flags = ["-v", mount, *(word for name, value in settings.items() for word in ("-e", f"{name}={value}"))]
    yield "The lines above are for a shell or a batch script. Every user of the caches must be able to write them."
    yield "For docker run:"
    yield f"  {shlex.join(flags)}"
    yield f"For a Dockerfile, whose image is then run with -v {shlex.quote(mount)}:"
    for name, value in settings.items():
        yield f"  ENV {name}=" + _quoted(value).replace("$", r"\$")
    yield f"For a service in Compose, with `{_VOLUME}:` under the file's own `volumes:`"
    yield f"  volumes: [{_quoted(mount).replace('$', '$$')}]"
    yield "  environment:"
    for name, value in settings.items():
        yield f"    {name}: {_quoted(value).replace('$', '$$')}"


def _quoted(text: str) -> str:
    """Both a Dockerfile and YAML read this form."""
    return json.dumps(text, ensure_ascii=False)
