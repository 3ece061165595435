"""Tags: the names under which a record is looked up, as numbers. A positive tag is the id of a point that it has."""

from collections.abc import Iterator

from pinpack.core.hashing import opaque_id
from pinpack.core.key_patterns import parts_of_key
from pinpack.core.links import DEFINITION, KEY, split_definition_link
from pinpack.retrieval.text.paths import Role
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.files import STEM_START_CHARS
from pinpack.retrieval.visibility.view import NameKind


def tag_of(kind: NameKind, *name: str) -> int:
    return opaque_id(kind, *name) | -(2**63)


EXPIRY = tag_of("expiry")
"""Every record that expires has this tag, in force or not, with that moment as its time."""


def tags_of(catalog: Catalog, record: int) -> Iterator[int]:
    label = catalog.label(record)
    yield tag_of("kind", label.kind)
    yield tag_of("author", label.author)
    yield tag_of("link", KEY + label.key)
    yield from (tag_of("part", part) for part in parts_of_key(label.key))
    thread = catalog.records["thread"][record]
    if thread >= 0:
        yield tag_of("thread", *catalog.threads.values[thread])

    rows = catalog.link_rows(record)
    for number in catalog.links["name"][rows.start : rows.stop].tolist():
        link = catalog.link_names.values[number]
        yield tag_of("link", link)
        if link.startswith(DEFINITION):
            name, _ = split_definition_link(link)
            yield tag_of("definition", name)

    file_name = catalog.file_index().names.get(record)
    if file_name:
        yield tag_of("folded", file_name.folded)
        yield from (tag_of("stem", stem[:STEM_START_CHARS]) for stem in file_name.stems)
        if file_name.role == Role.CHANGELOG:
            yield tag_of("role", Role.CHANGELOG.name)
