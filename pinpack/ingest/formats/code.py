"""Source code, cut along its definitions."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from pinpack.core.records import Span
from pinpack.ingest.formats.decoding import is_binary
from pinpack.ingest.formats.protocol import Part, Reader, Skipped, SourceFile

if TYPE_CHECKING:
    from tree_sitter import Node

_SUFFIXES = {
    "bash": "sh bash zsh",
    "c": "c",
    "cpp": "h cc cpp cxx hh hpp hxx",
    "csharp": "cs",
    "go": "go",
    "java": "java",
    "javascript": "js jsx mjs cjs",
    "kotlin": "kt kts",
    "lua": "lua",
    "perl": "pl pm",
    "php": "php",
    "python": "py pyi",
    "ruby": "rb rake",
    "rust": "rs",
    "scala": "scala",
    "solidity": "sol",
    "swift": "swift",
    "tsx": "tsx",
    "typescript": "ts mts cts",
    "zig": "zig",
}
_LANGUAGES = {f".{suffix}": language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Grammars name their nodes alike, so one pattern serves them all.
_CONTAINER = re.compile(r"class|interface|struct|enum|trait|impl|module|mod_item|namespace|object|protocol|contract")
_CALLABLE = re.compile(r"function|method|constructor|subroutine|type_(?:spec|alias|item)")
_NO_DEFINITION = re.compile(r"call|invocation|expression|import|body|declarator|list")
_WRAPPER = re.compile(r"decorated|export|template|type_declaration|lexical_declaration|variable_declarator")
_LEADS_IN = re.compile(r"comment|attribute_item|decorator")
# About one chunk. A smaller class stays whole.
_WHOLE_BYTES = 800
# Code whose lines are longer than this on average is minified. A few lines are added, so that a short file passes.
_LONGEST_MEAN_LINE = 1000
_ADDED_LINES = 5
_LONGEST_NAME_CHARS = 100
_HAS_WORDS = re.compile(r"\w{4}|\w\W+\w")


def definition_spans(text: str, language: str) -> list[Span]:
    """Return a span for each definition, named by its symbol, and one for the code between two definitions."""
    from semble_grammars import get_parser

    tree = get_parser(language).parse(text.encode())
    symbol_from_row = {0: ""}
    symbol_from_row.update(_boundaries(tree.root_node, ""))
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    rows = sorted(row for row in symbol_from_row if line_starts[row] < len(text))
    end_rows = [*rows[1:], len(line_starts) - 1]

    spans: list[Span] = []
    for row, end_row in zip(rows, end_rows, strict=True):
        # A stretch without words, such as the brace that closes a class, stays with what comes before it.
        if not spans or _HAS_WORDS.search(text[line_starts[row] : line_starts[end_row]]):
            spans.append(Span(line_starts[row], symbol_from_row[row], row + 1))
    return spans


def _boundaries(parent: "Node", outer_symbol: str) -> Iterator[tuple[int, str]]:
    """Yield each row at which the symbol changes. A definition begins with the comments right above it."""
    start_row: int | None = None
    previous_row: int | None = None
    for child in parent.named_children:
        first_row = child.start_point[0]
        last_row = _last_row(child)
        if start_row is None or previous_row is None or first_row > previous_row + 1:
            start_row = first_row
        # A comment on the row where the previous node ends belongs to that node.
        leads_in = _LEADS_IN.search(child.type) and first_row != previous_row
        previous_row = last_row
        if leads_in:
            continue

        definition = _definition_in(child)
        name = _name(definition) if definition else ""
        if definition and name:
            symbol = f"{outer_symbol}.{name}" if outer_symbol else name
            yield start_row, symbol
            if _CONTAINER.search(definition.type) and child.end_byte - child.start_byte > _WHOLE_BYTES:
                body = definition.child_by_field_name("body") or definition.named_children[-1]
                yield from _boundaries(body, symbol)
            yield last_row + 1, outer_symbol
        elif child.type.startswith("preproc_if"):
            yield from _boundaries(child, outer_symbol)
        start_row = None


def _last_row(node: "Node") -> int:
    """A node that includes its line break ends in column 0 of the next row."""
    row, column = node.end_point
    return row - 1 if column == 0 else row


def _definition_in(node: "Node") -> "Node | None":
    """Return the node if it is a definition, or the definition that it wraps, as an export or a decorator does."""
    if node.type == "variable_declarator":
        value = node.child_by_field_name("value")
        return node if value and "function" in value.type else None
    if _WRAPPER.search(node.type):
        for child in node.named_children:
            definition = _definition_in(child)
            if definition:
                return definition
        return None
    is_definition = _CALLABLE.search(node.type) or _CONTAINER.search(node.type)
    return node if is_definition and not _NO_DEFINITION.search(node.type) else None


def _name(node: "Node") -> str:
    declarator = _innermost_declarator(node)
    if declarator is not node:
        name = _source_text(declarator).partition("(")[0].strip("&* ")
        return name[:_LONGEST_NAME_CHARS]
    identifier = next((child for child in node.named_children if child.type.endswith("identifier")), None)
    named = node.child_by_field_name("name") or node.child_by_field_name("type") or identifier
    return _source_text(named)[:_LONGEST_NAME_CHARS] if named else ""


def _innermost_declarator(node: "Node") -> "Node":
    """C and C++ nest a name in declarators, one for each pointer and list of parameters."""
    inner = node.child_by_field_name("declarator")
    return _innermost_declarator(inner) if inner else node


def _source_text(node: "Node") -> str:
    return (node.text or b"").decode()


def _accepts(file: SourceFile) -> bool:
    return file.suffix in _LANGUAGES and not is_binary(file.head)


def _read(file: SourceFile) -> Iterator[Part]:
    text = file.text()
    if len(text) > _LONGEST_MEAN_LINE * (text.count("\n") + _ADDED_LINES):
        yield Skipped("all of it", "minified code")
    elif text.strip():
        yield file.draft(text, "code", definition_spans(text, _LANGUAGES[file.suffix]))


CODE = Reader("code", _accepts, _read)
