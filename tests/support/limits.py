"""Limits on a command's resources, as options for the `doctor` fixture."""

import resource
from functools import partial


def files_up_to(size):
    # Python would save bytecode cut off at the limit, and every later import of that module would fail.
    return {
        "preexec_fn": partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size)),
        "env": {"PYTHONDONTWRITEBYTECODE": "1"},
    }
