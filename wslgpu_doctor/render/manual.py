"""The explanations of findings, for a terminal."""

import re
from collections.abc import Sequence

from wslgpu_doctor.render.screen import Page, Screen
from wslgpu_doctor.verdict.explanation import Article


def index_text(explanations: Sequence[Article], screen: Screen) -> str:
    page = Page(screen)
    page.table([[(each.code, "bold"), each.summary] for each in explanations], "<", indent=0)
    return page.text()


def manual_text(explanation: Article, screen: Screen) -> str:
    """Explanations use only paragraphs, lists and fenced commands."""
    page = Page(screen)
    page.paragraph(explanation.summary, (f"{explanation.code}  ", "bold"))
    for index, part in enumerate(re.split(r"^```.*\n?", explanation.body, flags=re.MULTILINE)):
        for block in filter(None, part.strip("\n").split("\n\n")):
            page.gap()
            if index % 2:
                page.commands(*block.splitlines())
            elif block.startswith("- "):
                for item in block[2:].split("\n- "):
                    page.paragraph(" ".join(item.split()), "- ", indent=2)
            else:
                page.paragraph(" ".join(block.split()))
    return page.text()
