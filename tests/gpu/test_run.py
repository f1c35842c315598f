"""A spare holds no GPU, and computes on it what a plain start does."""

import shutil

import psutil
import pytest

from support.launching import Project
from support.real_programs import JAX, TRANSFORMERS


@pytest.mark.parametrize("source", [TRANSFORMERS, JAX], ids=["transformers", "JAX"])
def test_the_result_is_that_of_a_plain_start(real_doctor, tmp_path, source):
    project = Project(tmp_path, shutil.which("python"), real_doctor.environ | {"CI": ""}, own_environment=False)
    project.doctor.environ = real_doctor.environ | {"CI": "", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    project.write({"main.py": source + "import os; print('libcuda.so' in open('/proc/self/maps').read())\n"})
    try:
        spare = psutil.Process(project.learn("python", "main.py").pid)
        assert "/dev/nvidia" not in project.plain("ls", "-l", f"/proc/{spare.pid}/fd").stdout
        served = project.run("python", "main.py")
        assert (project.last_start, served.stdout.endswith("True\n")) == ("spare", True)
        assert served.stdout == project.plain("python", "main.py").stdout
    finally:
        project.close()
