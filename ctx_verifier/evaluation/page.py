"""What the report and the review page share: a document that needs no other file, and tables."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files

from ctx_verifier.evaluation.charts import Html, tag
from ctx_verifier.evaluation.tables import Table

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"  # A page loads nothing.


def asset(name: str) -> Html:
    """One of the package's style sheets, scripts or pieces of markup."""
    return Html((files("ctx_verifier.evaluation") / "assets" / name).read_text(encoding="utf-8"))


def document(title: str, body: Iterable[str], script: Html | None = None) -> str:
    """A whole page. The browser runs `script`, and refuses any other."""
    policy, scripts = _POLICY, []
    if script:
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
        scripts = [tag("script", script)]
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", asset("page.css")),
    )
    content = tag("body", tag("h1", title), *body, *scripts)
    return "<!DOCTYPE html>" + tag("html", tag("head", *head), content, lang="en")


def section(
    title: str, text: list[str], figures: list[Html], layout: str = "charts", **keys: str
) -> Html:
    """A heading, a paragraph, and figures laid out as `charts` or `cards`."""
    return tag(
        "section", tag("h2", title), tag("p", *text), tag("div", *figures, class_=layout), **keys
    )


def table_section(table: Table) -> Html:
    """A table under its title."""

    def row(kind: str, cells: list[str]) -> Html:
        kinds = ("label" if table.is_text(column) else "number" for column in range(len(cells)))
        return tag(
            "tr", *(tag(kind, cell, class_=of) for cell, of in zip(cells, kinds, strict=True))
        )

    grid = tag("table", row("th", table.header), *(row("td", cells) for cells in table.rows))
    return tag("section", tag("h2", table.title), tag("div", grid, class_="table"))
