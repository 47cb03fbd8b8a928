"""HTML in which text stays text: every string is escaped unless `tag` made it."""

from html import escape


class Html(str):
    """A string that is markup already."""


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An element. In attribute names `_` stands for `-`, and a trailing one is dropped."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    if name in ("img", "meta"):
        return Html(f"<{opening}>")
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{opening}>{content}</{name}>")
