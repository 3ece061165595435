"""The plain forms in which people type a word or an amount."""

import re
import unicodedata

from pinpack.retrieval.text.languages import STOP_WORDS

# Unicode doesn't decompose these letters.
_PLAIN_LETTERS = dict(zip("øłđðħıŧþæœ", ["o", "l", "d", "d", "h", "i", "t", "th", "ae", "oe"], strict=True))
_PLAIN_LETTERS |= {letter.upper(): plain.upper() for letter, plain in _PLAIN_LETTERS.items() if letter != "ı"}
_TO_PLAIN_LETTERS = str.maketrans(_PLAIN_LETTERS)
_TO_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# The accents of Latin, Greek and Cyrillic letters, and the vowel points of Hebrew and Arabic, which most texts leave
# out. The breve of the Cyrillic й is no accent, and the stemmer needs it.
_ACCENTS = re.compile(r"(?!(?<=[иИ])\u0306)[\u0300-\u036f]|[\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u0652\u0670]")
# These stop words are also people's names.
_NAMES = frozenset(("Will", "Can", "An", "Do", "He", "So", "My"))

GROUPED_AMOUNT = r"\d{1,3}(?:,\d\d){0,6}(?:,\d{3}){1,6}(?:\.\d+)?(?!\d)"
"""Digits that are grouped by commas, in the Indian way too."""
_AMOUNT = re.compile(r"(\d{1,3}(?:,\d\d)*(?:[,']\d{3})+)(?:\.\d+)?|(\d{1,3}(?:\.\d{3})+)")
_SPACE_IN_AMOUNT = re.compile(r"[ \xa0\u2009\u202f](?<=\d.)(?<!\d{4}.)(?=\d{3}(?!\d))")


def unaccented(word: str) -> str:
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare).translate(_TO_PLAIN_LETTERS)


def with_digraphs(word: str) -> str:
    """Mueller for Müller."""
    return word if word.isascii() else word.lower().translate(_TO_DIGRAPHS)


def is_stop_word_as_name(word: str) -> bool:
    """Whether a stop word is written like US, IT or Will."""
    return word in _NAMES or (len(word) > 1 and word.isupper() and word.lower() in STOP_WORDS)


def with_commas_in_amounts(text: str) -> str:
    """48 250 becomes 48,250. Every character keeps its place."""
    return _SPACE_IN_AMOUNT.sub(",", text)


def digits_of_amount(token: str) -> str | None:
    """48250 for 48,250.00, 48.250 or 48'250."""
    amount = _AMOUNT.fullmatch(token)
    return re.sub(r"\D", "", amount[1] or amount[2]) if amount else None
