"""Source code as a tree of statements, found by brackets and indentation, so that it can be cut between them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pinpack.core.blocks import Block, add_enclosed, are_adjacent
from pinpack.core.code_lines import CodeLine, code_lines
from pinpack.core.source_code import container_name, function_name

# A longer statement, such as a table of data, is cut between its entries, and a longer comment between its paragraphs.
_LONGEST_STATEMENT_CHARS = 2000
_LONGEST_STATEMENT_LINES = 60
_LONGEST_COMMENT_CHARS = 400
# The patterns for the end of a line are given no more of it than this.
_END_CHARS = 80

_DECORATOR = re.compile(r"@[\w.:]++(?:\(|$)|#\[|\[[A-Z]|template ?<")
# A brace after one of these opens a value, such as a dictionary, and not a block of statements.
_OPENS_VALUE = re.compile(r"(?:[=(\[,:?%&]|\b(?:return|import|export|type|const|let))\s?\{$|[\w\].]\{$")
_OPENS_BLOCK = re.compile(r"(?:\bdo|\{) ?\|[^|]*+\|$|\bdo$|\bfunction\b[^()]*+\([^()]*+\)$|->$|(?:else|try)\{$")
_ENDS_UNFINISHED = ("\\", "&&", "||")
# These join a line to the next only if that is indented further.
_ENDS_IN_OPERATOR = re.compile(r"(?:[,=+*/%.?&|^<$-]|<>|\b(?:and|or|in|new|orelse))$")
_BEGINS_UNFINISHED = re.compile(r"[?&]?\.[A-Za-z_]|\|>|&&|\|\||\{ ?\}?$|where$|when .*(?: do|,)$")
_BEGINS_WITH_OPERATOR = re.compile(
    r"[?:+*/=|,] |::|:\w++\(|[-=]>|<[<>*$|]|(?:and|or|throws|extends|implements|with|deriving) "
)
_CLOSER = re.compile(r"[)\]}]|(?:end|fi|done|esac)\b(?!\s*+[=(.:\w])")
_BRANCH = re.compile(r"(?:else|elif|elsif|elseif|except|catch|finally|rescue|ensure)\b|when (?![({])")
_PREPROCESSOR = re.compile(r"#\s*+(?:if|else|elif|endif|pragma|undef|error|region|endregion)")


class _Statement(NamedTuple):
    start: int
    head: CodeLine
    """Its first line after its decorators."""
    last: CodeLine


@dataclass(slots=True)
class _Open:
    """A statement that may still get children, further branches or a closing line."""

    indentation: int
    first: int
    """The number of its first block, such as the `if`."""
    latest: int
    """The number of the branch that gets its children, such as the `else`."""
    awaits_brace: bool
    closer: int | None = None


def statements_of(text: str, start: int = 0, end: int | None = None) -> list[Block]:
    """The statements and comments of a stretch of `text`, in order. They are all of it but for white space."""
    lines = code_lines(text, start, len(text) if end is None else end)
    statements = list(_with_decorators(_statements_in(text, lines)))
    blocks: list[Block] = []
    open_statements: list[_Open] = []
    for statement, indentation in zip(statements, _indentations(statements), strict=True):
        head = statement.head
        decorator_chars = head.start - statement.start
        block = Block(statement.start, statement.last.end, is_comment=head.is_comment, decorator_chars=decorator_chars)
        if _is_aside(head):
            block.parent = _parent_of_aside(open_statements, indentation)
        else:
            _place(block, statement, blocks, open_statements)
        if block.chars > (_LONGEST_COMMENT_CHARS if block.is_comment else _LONGEST_STATEMENT_CHARS):
            add_enclosed(blocks, text, block)
        else:
            blocks.append(block)
    return blocks


def end_of(blocks: list[Block], number: int) -> int:
    """The number of the first block after this one, its children, its further branches and its closing brace."""
    end = max([number, *blocks[number].needs]) + 1
    while end < len(blocks):
        parent = blocks[end].parent
        is_child = parent is not None and parent >= number
        if not is_child and number not in blocks[end].needs:
            break
        end += 1
    return end


def head_of(text: str, block: Block) -> str:
    """The block's first line after its decorators."""
    return text[block.start + block.decorator_chars : block.end].partition("\n")[0]


def is_closer(line: str) -> bool:
    return _CLOSER.match(line.lstrip()) is not None


def _statements_in(text: str, lines: list[CodeLine]) -> Iterator[_Statement]:
    first = 0
    while first < len(lines):
        last = _last_of_comment(text, lines, first) if lines[first].is_comment else _last_of_statement(lines, first)
        yield _Statement(lines[first].start, lines[first], lines[last])
        first = last + 1


def _last_of_comment(text: str, lines: list[CodeLine], first: int) -> int:
    last = first
    while last + 1 < len(lines) and not lines[last].code and not lines[last + 1].code:
        if not are_adjacent(text, lines[last].end, lines[last + 1].start):
            break
        last += 1
    return last


def _last_of_statement(lines: list[CodeLine], first: int) -> int:
    """The number of the line on which a statement ends or opens its block. One that is too long ends at once."""
    head = lines[first]
    depth = 0
    for last in range(first, min(first + _LONGEST_STATEMENT_LINES, len(lines))):
        line = lines[last]
        if line.end - head.start > _LONGEST_STATEMENT_CHARS:
            break
        if last + 1 == len(lines):
            return last
        following = _code_after(lines, last)
        depth = max(depth + line.opened_brackets, line.code.endswith(("(", "[", "{")))
        if _opens_block(head, line, following):
            return last
        goes_on = _is_inside_brackets(head, following) if depth else _goes_on(head, line, following)
        if not goes_on:
            return last
    return first


def _code_after(lines: list[CodeLine], number: int) -> CodeLine:
    """The next line, or the one after a few lines of comment, as between the calls of a chain."""
    for line in lines[number + 1 : number + 5]:
        if line.code:
            return line
    return lines[number + 1]


def _opens_block(head: CodeLine, line: CodeLine, following: CodeLine) -> bool:
    end = line.code[-_END_CHARS:]
    if following.code == "{" or not end.endswith(("{", "|", "do", ")", "->")):
        return False
    if _OPENS_BLOCK.search(end):
        return True
    if not end.endswith("{"):
        return False
    if container_name(head.code) or function_name(line.code):
        return True
    has_entries = following.code.endswith(",") and not following.opened_brackets and "=>" not in following.code
    return not has_entries and not _OPENS_VALUE.search(end)


def _is_inside_brackets(head: CodeLine, following: CodeLine) -> bool:
    """Indentation has the last word, so that a bracket which was miscounted spoils only one statement."""
    if following.indentation > head.indentation or _is_aside(following):
        return True
    return following.indentation == head.indentation and following.code.startswith((")", "]", "}", "{", ">"))


def _goes_on(head: CodeLine, line: CodeLine, following: CodeLine) -> bool:
    """Whether a statement that has no bracket open continues on the following line."""
    if line.code.endswith(_ENDS_UNFINISHED):
        return True
    if line.code.endswith((";", ":")) or following.indentation < head.indentation:
        return False
    if _BEGINS_UNFINISHED.match(following.code):
        return True
    if following.indentation == head.indentation:
        return False
    if not line.code or _BEGINS_WITH_OPERATOR.match(following.code) or following.code.startswith("where "):
        return True
    if line.code == "where":
        return following.code.endswith(",")
    if not _ENDS_IN_OPERATOR.search(line.code[-5:]):
        return False
    # In Scala and Kotlin, a function's body follows an equals sign.
    opens_body = line.code[-1] == "=" and _defines(head)
    return not opens_body


def _defines(head: CodeLine) -> bool:
    return function_name(head.code) is not None


def _with_decorators(statements: Iterator[_Statement]) -> Iterator[_Statement]:
    previous = None
    for statement in statements:
        if previous and _decorates(previous, statement):
            statement = statement._replace(start=previous.start)
        elif previous:
            yield previous
        previous = statement
    if previous:
        yield previous


def _decorates(decorator: _Statement, statement: _Statement) -> bool:
    head = decorator.head
    if head.indentation != statement.head.indentation or statement.head.is_comment or not _DECORATOR.match(head.code):
        return False
    is_short = statement.last.end - decorator.start <= _LONGEST_STATEMENT_CHARS
    return is_short and not decorator.last.code.endswith(("{", ";")) and not _defines(head)


def _is_aside(line: CodeLine) -> bool:
    """A comment or a line for the preprocessor may stand at the margin, however deep the code around it is."""
    return line.is_comment or (line.code[0] == "#" and _PREPROCESSOR.match(line.code) is not None)


def _indentations(statements: list[_Statement]) -> list[int]:
    """How deep each statement lies. An aside lies at least as deep as the code after it."""
    indentations = []
    of_code = 0
    for statement in reversed(statements):
        if not _is_aside(statement.head):
            of_code = statement.head.indentation
        indentations.append(max(of_code, statement.head.indentation))
    return indentations[::-1]


def _parent_of_aside(open_statements: list[_Open], indentation: int) -> int | None:
    return next((outer.latest for outer in reversed(open_statements) if outer.indentation < indentation), None)


def _place(block: Block, statement: _Statement, blocks: list[Block], open_statements: list[_Open]) -> None:
    """Tie the block that will be the next of `blocks` to its parent, and to the statement that it continues."""
    number = len(blocks)
    head = statement.head
    sibling = None
    while open_statements and open_statements[-1].indentation >= head.indentation:
        closed = open_statements.pop()
        sibling = closed if closed.indentation == head.indentation else None
    block.parent = open_statements[-1].latest if open_statements else None

    opens_brace = statement.last.code.endswith("{")
    closes = _CLOSER.match(head.code) is not None
    if sibling is None or not (closes or _is_branch(head, sibling)):
        open_statements.append(_Open(head.indentation, number, number, opens_brace))
        return
    block.needs.append(sibling.first)
    sibling.latest = number
    open_statements.append(sibling)
    if closes:
        _close(sibling, blocks[sibling.first], number)
        sibling.awaits_brace = opens_brace


def _is_branch(head: CodeLine, sibling: _Open) -> bool:
    """A `case`, a label and `public:` often stand as far left as the brace that they are in."""
    return _BRANCH.match(head.code) is not None or (sibling.awaits_brace and head.code.endswith(":"))


def _close(statement: _Open, first: Block, closer: int) -> None:
    """A statement needs only its last closing line, so an `if` can be shown without each `} else {`."""
    if statement.closer is not None:
        first.needs.remove(statement.closer)
    first.needs.append(closer)
    statement.closer = closer
