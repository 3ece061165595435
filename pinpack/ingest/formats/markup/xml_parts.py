"""The XML files inside an archive, which Office calls parts, and the relationships that lead from one to another."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from zipfile import ZipFile

from pinpack.ingest.formats.protocol import resolve

Element = Any  # lxml has no type annotations.

# Styles may be based on each other in a circle.
_MOST_ANCESTORS = 20


def parse_xml(data: bytes) -> Element:
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True)
    return etree.fromstring(data, parser)


def read_part(archive: ZipFile, name: str) -> Element:
    """A part that the archive lacks has no elements."""
    return parse_xml(archive.read(name) if name in archive.NameToInfo else b"<missing/>")


def tag_of(element: Element) -> str:
    """The element's name without its namespace, which differs between the versions of a format."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str | None:
    """The attribute of this name, in whichever namespace."""
    if element is None:
        return None
    for full_name, value in element.items():
        if full_name.rpartition("}")[2] == name:
            return str(value)
    return None


def ancestry_of(
    name: str | None, styles: Mapping[str | None, Element], parent_of: Callable[[Element], str | None]
) -> Iterator[Element]:
    """The style of this name, and then those that it is based on."""
    for _ in range(_MOST_ANCESTORS):
        if name is None or name not in styles:
            return
        yield styles[name]
        name = parent_of(styles[name])


def related_parts(archive: ZipFile, part: str, *kinds: str) -> dict[str, str]:
    """The parts that `part` refers to as one of these kinds, such as "comments", by the ids of the relationships."""
    folder, name = posixpath.split(part)
    found = {}
    for relationship in read_part(archive, posixpath.join(folder, "_rels", f"{name}.rels")):
        if relationship.get("Type", "").rpartition("/")[2] in kinds:
            found[relationship.get("Id")] = resolve(part, relationship.get("Target", ""))
    return found


def related_roots(archive: ZipFile, part: str, *kinds: str) -> list[Element]:
    return [read_part(archive, name) for name in related_parts(archive, part, *kinds).values()]


def remove(element: Element) -> None:
    """Take an element out of its tree, and keep the text that follows it."""
    parent = element.getparent()
    previous = element.getprevious()
    if element.tail and previous is not None:
        previous.tail = (previous.tail or "") + element.tail
    elif element.tail:
        parent.text = (parent.text or "") + element.tail
    parent.remove(element)
