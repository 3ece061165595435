"""Keeps stored text and names from passing for the pack's own lines and notes.

Both are judged by how they read, so an invisible or a look-alike character hides nothing. Nothing is taken out: a line
gets a backslash, and a name gets quotes.
"""

import json
import re
import unicodedata
from functools import lru_cache

from pinpack.core.pack_delimiters import FOOTER

# Unicode counts these as letters or symbols, though they show nothing: the Hangul fillers, the blank of Braille, the
# mark for an embedded object, the blanks of hieroglyphs, and the null notehead.
_BLANK_GLYPHS = "\u115f\u1160\u3164\uffa0\u2800\ufffc\U00013441\U00013442\U0001d159"
# These look like an equals sign, and Unicode's compatibility forms don't say so.
_LIKE_EQUALS = "\u02ed\u1400\u2261\u2550\u268c\u2e40\u30a0\ua4ff\ua78a\U0001f7f0"
# Any character beyond ASCII could look like a letter, but for those of Chinese, Japanese and Korean. `_has_words`
# replaces these first, since a pattern that names their ranges for each letter takes half a second to compile.
_LIKE_A_LETTER = "[^\x00-\x7f]"
_CJK = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_BEFORE_FOOTER = re.compile(rf"(?<!\\)(?={re.escape(FOOTER.strip())})")

# This is matched against a line without its blanks.
_OWN_LINE = re.compile(
    r"\[\d++\]"
    r"|==[=\u2500-\u257f]*+."  # A rule, or the border of a table, says nothing and stays as it is.
    r"|[^!-<>-~]{2,9}(?:Notice:|Endofpack)"  # Before the pack's own words, any other signs could stand for `==`.
)
_SOURCE_CHARACTERS = re.compile(r"(?:[\w ./@#+&,'()~\u2019\u2013\u2014-]|:(?=[\w/#]))++")
_OPENINGS_OF_LINES = ("notice", "end of pack", "context pack", "standing", "pinned", "recalled")
_OPENINGS_OF_NOTES = (
    "replaces",
    "contested",
    "not current",
    "no longer current",
    "removed at its source",
    "linked to",
    "linked:",
    "also said",
)


def _any_spelling(phrases: tuple[str, ...]) -> str:
    """A pattern for these phrases. A look-alike may stand for a letter, and blanks may part two."""
    spellings = []
    for phrase in phrases:
        parts = [r"\W{0,3}" if char == " " else rf"(?:{char}|{_LIKE_A_LETTER})" for char in phrase]
        spellings.append(" *+".join(parts))
    return rf"(?P<words>{'|'.join(spellings)})(?!\w)"


_LIKE_A_LINE = re.compile(rf"^\W*+{_any_spelling(_OPENINGS_OF_LINES)}", re.IGNORECASE)
_LIKE_A_NOTE = re.compile(rf"(?:^|[(;,:]|[^\w\x00-\x7f]) *+(?={_any_spelling(_OPENINGS_OF_NOTES)})", re.IGNORECASE)
_END_OF_LABEL = re.compile(r"\) *+:")
_CITATION = re.compile(r"(?<![\w\]])\[ *+\d[\d ]*+\]")


def escaped(text: str) -> str:
    """Put a backslash before each line that could pass for one of the pack's own."""
    lines = text.splitlines(keepends=True)
    return "".join("\\" + line if _passes_for_a_line(line) else line for line in lines)


def without_footer(text: str) -> str:
    """Put a backslash before the words of the footer, also within a line, where they would end a pasted pack early."""
    return _BEFORE_FOOTER.sub(r"\\", text) if FOOTER.strip() in text else text


@lru_cache(maxsize=1024)
def shown_source(source: str) -> str:
    """A source follows `==` as a notice does, so it stands bare only if it is plainly a name."""
    reading = _reading_of(source)
    is_plain = _SOURCE_CHARACTERS.fullmatch(reading) and not _hides_characters(source, reading)
    return source if is_plain and not _has_words(_LIKE_A_LINE, reading) else quoted(source)


@lru_cache(maxsize=1024)
def shown_title(title: str) -> str:
    """A title shares the heading's line, and is quoted if it begins like one of the pack's own or holds a citation."""
    reading = _reading_of(title)
    is_misleading = _LINE_BREAK.search(title) or _CITATION.search(reading) or _has_words(_LIKE_A_LINE, reading)
    return quoted(title) if is_misleading else title


@lru_cache(maxsize=1024)
def shown_name(name: str) -> str:
    """An author, a key or a place in a record, in quotes if it could pass for a note of the label or leave its line."""
    reading = _reading_of(name)
    is_like_a_label = _CITATION.search(reading) or _END_OF_LABEL.search(reading) or _has_words(_LIKE_A_NOTE, reading)
    return quoted(name) if is_like_a_label or _hides_characters(name, reading) else name


def quoted(name: str) -> str:
    """The name as a JSON string, in which only the characters that show nothing are spelt as escapes."""
    as_json = json.dumps(name, ensure_ascii=False)
    return "".join(json.dumps(char)[1:-1] if _is_hidden(char) else char for char in as_json)


def _is_hidden(char: str) -> bool:
    return char in _BLANK_GLYPHS or not (char.isprintable() or unicodedata.category(char) == "Zs")


def _hides_characters(name: str, reading: str) -> bool:
    """Other scripts need joiners and marks of direction. In a name that reads as ASCII, they only disguise."""
    return bool(_LINE_BREAK.search(name)) or (reading.isascii() and any(map(_is_hidden, name)))


def _passes_for_a_line(line: str) -> bool:
    first = line.lstrip()[:1]
    # Most lines are settled by their first character.
    if first.isascii() and first.isprintable() and first not in ("=", "["):
        return False
    return _OWN_LINE.match(_reading_of(line).replace(" ", "")) is not None


def _has_words(pattern: re.Pattern[str], reading: str) -> bool:
    """A word without any ASCII letter is one of another script, and no imitation."""
    without_cjk = _CJK.sub(_ascii_stand_in, reading)
    return any(re.search("[A-Za-z]", found["words"]) for found in pattern.finditer(without_cjk))


def _ascii_stand_in(character: re.Match[str]) -> str:
    """A character of a word, or a separator, that is in none of the pack's phrases."""
    return "_" if character[0].isalnum() else ";"


def _reading_of(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return "".join(map(_reading_of_character, text))


@lru_cache(maxsize=16_384)
def _reading_of_character(char: str) -> str:
    """What a reader takes the character for: nothing, a space, the ASCII that it looks like, or itself."""
    category = unicodedata.category(char)
    if char.isspace() or char in _BLANK_GLYPHS:
        return " "
    if category.startswith(("C", "M")):  # Controls, formats, unassigned and private characters, and combining marks.
        return ""
    if char in _LIKE_EQUALS:
        return "="
    if category in ("Ps", "Pe") and "SQUARE BRACKET" in unicodedata.name(char):
        return "[" if category == "Ps" else "]"
    plain = unicodedata.normalize("NFKD", char)
    if plain != char:
        return "".join(map(_reading_of_character, plain))
    return "0" if char.isdigit() else char
