"""Traits of a chunk's wording. Ranking never reads a candidate's text, so they are noted when the chunk is cut."""

import re

from pinpack.core.records import Trait

_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur|me)\b")
_TIME = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|(?:mon|tues|wednes|thurs|fri|satur|sun)day|weekend"
    r"|(?:last|next|this|past) (?:night|week|month|year|summer|winter|spring|fall|quarter|sprint)"
    r"|january|february|march|april|june|july|august|september|october|november|december"
    r"|(?:19|20)\d\d|(?:days|weeks|months|years)\b)\b"
)


def traits_of(text: str) -> int:
    """Return the chunk's `Trait` flags, as the number that is stored."""
    traits = 0
    if "? " in text or "?\n" in text or "？" in text or text.rstrip().endswith("?"):
        traits |= Trait.ASKS.value
    if _FIRST_PERSON.search(text):
        traits |= Trait.FIRST_PERSON.value
    if _TIME.search(text.lower()):
        traits |= Trait.TELLS_TIME.value
    return traits
