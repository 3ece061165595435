"""Unicode's normal forms, in time that grows only with the length of the text."""

import re
import unicodedata
from typing import Literal

# Python sorts a run of combining marks in quadratic time. No language has a run of this length, so a longer one is
# taken in parts. The pattern takes other signs for marks too, which does no harm.
_MANY_MARKS = re.compile(r"((?:[^\w\s\x00-\x7f]|[\uff9e\uff9f]){100})")


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    return "".join(unicodedata.normalize(form, part) for part in _MANY_MARKS.split(text))
