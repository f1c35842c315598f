"""Which systems the commands run on. Nothing of either is imported, so that any other gets its refusal."""

import sys

from wslgpu_doctor.plumbing.errors import DoctorError


def require_support(command: str) -> None:
    if sys.platform not in ("linux", "win32"):
        raise DoctorError(f"{command} needs Linux or Windows: run it inside a container. analyze can read a log here")
