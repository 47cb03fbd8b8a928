"""Reading the HTML pages without a browser."""

from html.parser import HTMLParser

ODD_NAME = '<b id="x">R&amp;D\'s</b></script><script>'


class Page(HTMLParser):
    """elements: each one's tag and attributes. text: each piece on a line of its own."""

    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += f"{data}\n"

    def count(self, kind):
        """How many elements have a class."""
        return sum(keys.get("class") == kind for _, keys in self.elements)
