"""A start under `run` leaves the output, the exit status and the files of a plain one."""

import sys

import pytest

from support.awkward_programs import CASES, SPARE


@pytest.mark.sampled(
    "arguments",
    "variables",
    "the streams",
    "standard input",
    "a traceback",
    "a console script",
    "prints",
    "writes a file",
    "a lazy part",
    "a package",
    "a variable that an import reads",
    "a new patch",
)
@pytest.mark.parametrize(
    "python",
    [
        None,
        pytest.param("legacy_python", marks=pytest.mark.slow),
        pytest.param("newest_python", marks=pytest.mark.slow),
    ],
    ids=["own", "3.7", "newest"],
)
@pytest.mark.parametrize("name", CASES)
def test_no_difference(make_project, request, name, python):
    case, project = CASES[name], make_project(request.getfixturevalue(python) if python else sys.executable)
    project.write(case.all_files)

    def through(start, shell=""):
        def in_shell(*command, **options):
            tool = [sys.executable, "-m", "wslgpu_doctor", "run", "--"] * (start == "run")
            return project.plain(
                *["bash", "-c", f'{shell}\nexec "$@"', "-"] * bool(case.shell), *tool, *command, **options
            )

        return in_shell

    first = [project.outcome(through(start), *case.command, input=case.stdin) for start in ("plain", "run")]
    assert first[1] == first[0]
    project.spare()
    left_out = project.history.last("spare")
    project.write(case.edits)
    command, options = (*case.command, *case.arguments), {"input": case.stdin, "env": case.variables}
    second = []
    for start in ("run", "plain"):
        project.forget_bytecode()
        second.append(project.outcome(through(start, case.shell), *command, **options))
    assert second[0] == second[1]
    if case.expected == SPARE:
        assert project.last_start == SPARE, project.notes
        assert case.left_out in left_out and bool(case.left_out) == bool(left_out)
        # This spare has learnt from a start that a spare served.
        project.spare()
        assert project.outcome(through("run", case.shell), *command, **options) == second[1]
    else:
        assert project.last_start != SPARE and case.expected in project.last_start + project.notes
