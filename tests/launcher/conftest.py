import sys

import pytest

from support.awkward_programs import SLOW
from support.launching import Project


@pytest.fixture
def make_project(doctor, tmp_path):
    made = []

    def make(python=sys.executable, **options):
        made.append(Project(tmp_path, python, doctor.environ, **options))
        return made[0]

    yield make
    for project in made:
        project.close()


@pytest.fixture
def project(make_project):
    project = make_project()
    project.write({"site/heavy/__init__.py": SLOW, "main.py": "import heavy\nprint('done')\n"})
    return project
