"""Names of readers, writers and groups, and the patterns of rules, without the padding that typing leaves on them."""

from collections.abc import Iterable

# White space of every script, and the characters without width that come along when a name is pasted.
_PADDING = (
    " \t\n\r\x0b\x0c\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\xad\u200b\u200e\u200f\u2060\ufeff"
)


def trimmed(name: str) -> str:
    return name.strip(_PADDING)


def trimmed_names(names: Iterable[str]) -> tuple[str, ...]:
    """The names trimmed, in their order and without repeats."""
    return tuple(dict.fromkeys(map(trimmed, names)))
