"""A virtual environment's pyvenv.cfg."""

import re
from pathlib import Path

from wslgpu_doctor.plumbing.files import read_text


def venv_settings(prefix: Path) -> dict[str, str]:
    """Empty for any other folder."""
    return dict(re.findall(r"(?m)^([\w-]+) *= *(.*?)\s*$", read_text(prefix / "pyvenv.cfg")))
