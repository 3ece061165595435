"""The labels of numbered paragraphs. A contract refers to "7.1(b)", so each label is written as its reader sees it."""

from collections.abc import Callable, Collection

_ROMAN_DIGITS = (
    (1000, "m"),
    (900, "cm"),
    (500, "d"),
    (400, "cd"),
    (100, "c"),
    (90, "xc"),
    (50, "l"),
    (40, "xl"),
    (10, "x"),
    (9, "ix"),
    (5, "v"),
    (4, "iv"),
    (1, "i"),
)
_LARGEST_SPELLED = 3999
_LETTERS = 26


def numeral(number: int, kind: str) -> str:
    """`kind` is how the number one looks: "1", "01", "a", "A", "i" or "I". Any other kind counts as "1".

    Word's letters go on with "aa", "bb", which is the kind "aa" or "AA". The others go on with "aa", "ab".
    """
    if kind == "01":
        return f"{number:02}"
    spell = {"a": letters, "aa": _repeated_letter, "i": _roman}.get(kind.lower())
    if spell is None or not 1 <= number <= _LARGEST_SPELLED:
        return str(number)
    return spell(number).upper() if kind.isupper() else spell(number)


def letters(number: int) -> str:
    """From 1 on: a, b, …, z, aa, ab."""
    before, last = divmod(number - 1, _LETTERS)
    return (letters(before) if before else "") + chr(ord("a") + last)


def _repeated_letter(number: int) -> str:
    rounds, letter = divmod(number - 1, _LETTERS)
    return chr(ord("a") + letter) * (rounds + 1)


def _roman(number: int) -> str:
    text = ""
    for value, digits in _ROMAN_DIGITS:
        count, number = divmod(number, value)
        text += digits * count
    return text


def whole_number(text: str | None, default: int) -> int:
    try:
        return int(text or "")
    except ValueError:
        return default


class Counters:
    """Where one list stands at each of its levels."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def advance(
        self, level: int, start_of: Callable[[int], int], restart_at: int | None = None, going_on: Collection[int] = ()
    ) -> None:
        """Count an item at this level.

        Deeper levels begin again, except those in `going_on`. An outer level that has had no item gets its start.
        """
        for outer in range(level):
            self._numbers.setdefault(outer, start_of(outer))
        if restart_at is not None:
            self._numbers[level] = restart_at
        else:
            self._numbers[level] = self._numbers.get(level, start_of(level) - 1) + 1
        self._numbers = {kept: number for kept, number in self._numbers.items() if kept <= level or kept in going_on}

    def at(self, level: int) -> int:
        return self._numbers.get(level, 1)
