"""The tokens and passwords of one run, so that they can be kept out of all that the run gives out."""

import os

from pinpack.core.errors import InvalidInput
from pinpack.ingest.prepare.secret_patterns import REDACTED

# A shorter secret is mostly a word or a number that texts have for other reasons.
_LEAST_CHARS = 8


class Secrets:
    def __init__(self) -> None:
        self.values: list[str] = []

    def from_variable(self, name: str) -> str:
        value = os.environ.get(name, "").strip("\r\n")
        if not value.strip():
            raise InvalidInput(f"The variable {name} is not set. Set it to the secret, where the sync runs.")
        return self.note(value)

    def note(self, value: str) -> str:
        if len(value.strip()) >= _LEAST_CHARS and value.strip() not in self.values:
            self.values.append(value.strip())
        return value

    def hidden_in(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, REDACTED)
        return text
