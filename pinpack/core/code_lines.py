"""The lines of source code in any common language, with strings and comments masked so that brackets can be counted."""

import re
from typing import NamedTuple

from pinpack.core.blocks import indentation_of

# A long string or comment that is never closed runs to the end, so that no stretch is searched twice.
_STRING_OR_COMMENT = re.compile(
    r"""(?=["'`/\#{<-]) (?:
      (?P<comment>
          (?<![^\s(,;{]) /\* (?![).]) (?s:.*?) (?:\*/|\Z)
        | \{- (?=[\s|\#]) (?s:.*?) (?:-\}|\Z)
        | --\[\[ (?s:.*?) (?:\]\]|\Z)
        | (?<![^\s;]) (?: // | --(?![^\s|-]) | \#(?![^\s\#!:])(?!!\[|[ ]*+(?:define[ ][A-Z_]{2}|include[ ]<)) ) .*
      )
      | "{3} (?s:.*?) (?:"{3}|\Z)
      | '{3} (?s:.*?) (?:'{3}|\Z)
      | (?<=[\s(]) <<<?[-~]?(?:[ ](?='?EO))?['"]? (?P<heredoc>[A-Z_]{3,30}+)
        (?s:.*?) (?:\n[ \t]*+(?P=heredoc)\b|\Z)
      | (?<!\\) " (?:\\.|[^"\\\n])*+ "
      | (?<!\\) ` (?:\\.|[^`\\])*+ `
      # A shell hands a program to awk in single quotes that open near the end of a line.
      | (?<=[ =]) ' (?:BEGIN[ ])?\{?\n [^']*+ '
      # After these, an apostrophe marks a lifetime in Rust or is part of a name in Haskell.
      | (?<![\\&<]) (?<!\w\w\w) ' (?![a-z]\w{0,9}>) (?:\\.|[^'\\\n])*+ '
    )""",
    re.VERBOSE,
)
_DOCSTRING = re.compile(r"""\s*+(?:[ru]?(?:"{3}|'{3})|@(?:module|type)?doc\b)""")


class CodeLine(NamedTuple):
    """A line that is not blank. One that opens a long string or comment runs on to where that is closed."""

    start: int
    end: int
    indentation: int
    code: str
    """The line without its indentation and comments, and with quotation marks in place of its strings' text."""
    opened_brackets: int
    """How many more brackets it opens than it closes."""
    is_comment: bool


def code_lines(text: str, start: int, end: int) -> list[CodeLine]:
    lines = []
    for masked in _STRING_OR_COMMENT.sub(_mask, text[start:end]).split("\n"):
        line = text[start : start + len(masked)].rstrip()
        if line:
            code = masked.strip()
            opened = code.count("(") + code.count("[") + code.count("{")
            closed = code.count(")") + code.count("]") + code.count("}")
            is_comment = not code or (code[-1] == '"' and _DOCSTRING.match(line) is not None)
            lines.append(CodeLine(start, start + len(line), indentation_of(line), code, opened - closed, is_comment))
        start += len(masked) + 1
    return lines


def _mask(found: re.Match[str]) -> str:
    """The mask is as long as what it hides, so offsets stay as they are."""
    return (" " if found["comment"] else '"') * len(found[0])
