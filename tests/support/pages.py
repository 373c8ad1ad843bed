"""Reading a written page without a browser."""

from html.parser import HTMLParser
from xml.etree import ElementTree

_VOID = {"meta", "link", "br", "img", "input"}


class _Tree(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder, self.open = ElementTree.TreeBuilder(), []

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, {name: value or "" for name, value in attributes})
        self.open.append(tag)
        if tag in _VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag, f"</{tag}> closes another element"
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def parse(path):
    tree = _Tree()
    tree.feed(path.read_text(encoding="utf-8"))
    return tree.builder.close()


def text(element):
    return " ".join("".join(element.itertext()).split())


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def table_rows(element):
    return [[text(cell) for cell in row] for row in element.iterfind(".//tbody/tr")]
