"""Counts what a reader knowingly leaves out of a file, for the report."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pinpack.ingest.formats.protocol import Skipped


class Omission(NamedTuple):
    singular: str
    plural: str
    reason: str


PICTURE = Omission("picture", "pictures", "a picture inside a file is left out, but for its description")
OBJECT = Omission("embedded object", "embedded objects", "an embedded file, chart or recording is left out")
HIDDEN = Omission("hidden passage", "hidden passages", "text that its file hides is left out")
FORMULA = Omission("part of a formula", "parts of formulas", "RTF's sums, matrices and accents are left out")
BASE64 = Omission("block of base64", "blocks of base64", "encoded data is left out")
LONG_OUTPUT = Omission("long output", "long outputs", "only the start and the end of a long output are kept")
DISCARDED = Omission("discarded message", "discarded messages", "a branch that was edited or regenerated is left out")
REASONING = Omission("block of reasoning", "blocks of reasoning", "a model's reasoning is left out")
DATE = Omission("date of a series", "dates of series", "a series keeps its rule, and only its latest dates")


class LeftOut(Counter[Omission]):
    def parts(self) -> Iterator[Skipped]:
        for omission, count in self.items():
            if count:
                yield Skipped(f"{count:,} {omission.singular if count == 1 else omission.plural}", omission.reason)
