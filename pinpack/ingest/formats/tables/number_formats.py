"""A spreadsheet's number formats, where they say more than the number: 7.5%, $1,200.00, 02134 or 4.5 kg."""

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]?|[\\_*].|general|e[+-]0+|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
_DIGITS = ("0", "#", "?")
_DATE_LETTERS = set("dmyhs")
# These only dress a number up, as in "(1,200)" or "-".
_DECORATION = set(" ()-+")
_NEGATIVE_SIGNS = set("-−(▼↓")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_MOST_TYPED_DIGITS = 10  # A number with more is the result of a formula.
_LONGEST_FORMAT_CHARS = 255


class _Section(NamedTuple):
    """The part of a format for positive numbers, for negative ones or for zero."""

    tokens: tuple[str, ...]
    condition: tuple[str, float] | None


def formatted(value: float, number_format: str) -> str | None:
    """The number as the cell shows it. None if the format only rounds it or groups its digits, or is a date's."""
    sections = _sections(number_format[:_LONGEST_FORMAT_CHARS])
    if not sections or not Decimal(value).is_finite():
        return None
    section, needs_sign = _section_for(value, sections)
    text = " ".join(_render(Decimal(f"{abs(value):.15g}"), section.tokens).split())
    if not text:
        return None
    return with_exact_value(f"-{text}" if needs_sign else text, value)


def with_exact_value(shown: str, value: float) -> str:
    """Add the value if the cell rounds away digits that somebody typed, as in "$0.00 (0.0035)"."""
    exact = Decimal(f"{value:.15g}").normalize()
    digits = "".join(map(str, exact.as_tuple().digits))
    shown_digits = re.sub(r"\D", "", shown)
    is_typed = len(digits) <= _MOST_TYPED_DIGITS
    is_rounded = bool(shown_digits) and digits not in shown_digits and "/" not in shown
    return f"{shown} ({exact:f})" if is_rounded and (is_typed or not shown_digits.strip("0")) else shown


@lru_cache(maxsize=1024)
def _sections(number_format: str) -> tuple[_Section, ...]:
    """There are none for a format that says nothing."""
    groups: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            groups.append([])
        else:
            groups[-1].append(token)
    groups = [group for group in groups[:3] if "@" not in group]  # What has an @ is for cells of text.
    tokens = [token for group in groups for token in group]
    if _DATE_LETTERS & {token.lower() for token in tokens} or not any(map(_says_more, groups)):
        return ()
    sections = []
    for group in groups:
        condition = next(filter(None, map(_CONDITION.fullmatch, group)), None)
        sections.append(_Section(tuple(group), (condition[1], float(condition[2])) if condition else None))
    return tuple(sections)


def _says_more(tokens: list[str]) -> bool:
    literals = set(_literals(tokens))
    whole_part = tokens[: tokens.index(".")] if "." in tokens else tokens
    is_code = re.search(r"[0#]\\?[-) ]+.*[0#]", "".join(whole_part)) is not None  # As a phone number is.
    return bool(literals - _DECORATION) or whole_part.count("0") > 1 or is_code


def _section_for(value: float, sections: tuple[_Section, ...]) -> tuple[_Section, bool]:
    """The section, and whether it leaves the minus sign to the caller."""
    if sections[0].condition:
        for section in sections:
            if section.condition is None or _COMPARISONS[section.condition[0]](value, section.condition[1]):
                return section, value < 0 and "-" not in _literals(section.tokens)
    if value < 0 and len(sections) > 1:
        # A negative number that is only red would read as a positive one.
        return sections[1], _NEGATIVE_SIGNS.isdisjoint(_literals(sections[1].tokens))
    if value == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], value < 0


def _literals(tokens: Iterable[str]) -> str:
    return "".join(map(_literal, tokens))


def _literal(token: str) -> str:
    """What the token shows, apart from the number itself."""
    if token.startswith("[$"):
        return token[2:].rstrip("]").partition("-")[0]  # [$€-407] is a currency and its locale.
    if token.startswith(('"', "\\")):
        return token[1:].rstrip('"')
    return "" if len(token) > 1 or token in (*_DIGITS, ".", ",") else token


def _render(number: Decimal, tokens: tuple[str, ...]) -> str:
    number *= 100 ** tokens.count("%")
    places = [index for index, token in enumerate(tokens) if token in _DIGITS or token.lower() == "general"]
    if not places:
        return _literals(tokens)
    first, last = places[0], places[-1]
    if first and tokens[first - 1] == ".":
        first -= 1
    before, body, after = tokens[:first], tokens[first : last + 1], tokens[last + 1 :]
    # Each comma right after the digits divides by a thousand.
    while after[:1] == (",",):
        number /= 1000
        after = after[1:]
    if "/" in body and "?" in body:
        denominator_digits = len(body) - body.index("/") - 1
        whole, rest = divmod(Fraction(number).limit_denominator(10**denominator_digits - 1), 1)
        digits = f"{whole or ''} {rest or ''}".strip() or "0"
    elif any(token.lower().startswith(("general", "e+", "e-")) for token in tokens):
        digits = f"{float(number):.15g}"
    elif number == 0 and set(body) == {"?"}:
        digits = ""  # Accountants write zero as a dash.
    else:
        digits = _digits(number, body)
    return _literals(before) + digits + _literals(after)


def _digits(number: Decimal, body: tuple[str, ...]) -> str:
    point = body.index(".") if "." in body else len(body)
    whole_tokens, fraction_tokens = body[:point], [token for token in body[point:] if token in _DIGITS]
    rounded = number.quantize(Decimal(10) ** -len(fraction_tokens), context=_EXACT)
    whole, _, fraction = format(rounded, "f").partition(".")
    fraction = fraction.rstrip("0").ljust(fraction_tokens.count("0"), "0")
    whole = whole.zfill(whole_tokens.count("0"))
    whole = f"{int(whole):,}" if "," in whole_tokens else _spread(whole, whole_tokens)
    return f"{whole}.{fraction}" if fraction else whole


def _spread(digits: str, tokens: tuple[str, ...]) -> str:
    """Fill the places from the right, with the literals between them. The first place takes what is left over."""
    text = ""
    for token in reversed(tokens[1:]):
        if token in _DIGITS:
            digits, text = digits[:-1], digits[-1:] + text
        else:
            text = _literal(token) + text
    return digits + text
