"""A model's Markdown as HTML that can neither load nor run anything."""

from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt

from ..files import compact_json
from .answer import CITATION, Step


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(["image", "autolink", "reference"])
    # Only citations become links. Anything else stays visible as the text that it is.
    parser.validateLink = lambda url: url.startswith("#")  # type: ignore[method-assign]
    return parser


def to_html(markdown: str) -> str:
    # An id may hold spaces, which end a link unless it is in angle brackets.
    html: str = _parser().render(
        CITATION.sub(lambda match: f"[{match[1]}](<#{match[2]}>)" if " " in match[2] else match[0], markdown)
    )
    return html


def steps_html(steps: Sequence[Step], most_characters: int | None = None) -> str:
    def code(value: Any) -> str:
        text = compact_json(value).replace('":', '": ').replace(',"', ', "')
        return escape(text if most_characters is None or len(text) <= most_characters else text[:most_characters] + "…")

    return "".join(
        f'<p class="step"><b>{escape(step.tool)}</b> <code>{code(step.arguments)}</code><br><code '
        f'class="result">{code(step.result)}</code></p>'
        for step in steps
    )
