import json
import re

import pytest
import typer

from support.doctor import REPOSITORY
from support.generated_docs import pages
from wslgpu_doctor import api
from wslgpu_doctor.cli.app import application

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_the_findings_page_is_current():
    page = REPOSITORY / "docs/findings.md"
    assert page.read_text(encoding="utf-8") == pages()[page], "run tests/update-docs"


@pytest.mark.parametrize("document", [api.Report, api.Comparison])
def test_the_published_schema_has_every_field(document):
    """Not the whole text, whose form depends on the release of msgspec."""

    def fields(schema):
        return {name: sorted(part["properties"]) for name, part in schema["$defs"].items()}

    published = json.loads((REPOSITORY / f"docs/{document.__name__.lower()}.schema.json").read_text())
    assert fields(published) == fields(api.json_schema(document))


def test_the_help_leads_with_the_everyday_commands_and_lists_every_one(doctor):
    listed = re.findall(r"(?m)^  ([a-z][a-z-]+)  ", doctor("--help").stdout)
    assert listed[:3] == ["trace", "run", "analyze"]
    assert set(listed) == set(typer.main.get_command(application()).commands)


def test_every_command_and_option_is_in_the_reference():
    reference = (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(application()).commands.items():
        assert f"`{name}" in reference
        options = [option for parameter in command.params for option in parameter.opts if option.startswith("--")]
        assert [option for option in options if option not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
