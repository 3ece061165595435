"""What stays out of a turn's text: packs, the harness's boilerplate, base64, and the middle of long tool output."""

import re

from pinpack.core.pack_delimiters import PACK_LEFT_OUT, without_packs
from pinpack.core.records import Draft
from pinpack.ingest.prepare.redact import without_base64
from pinpack.ingest.prepare.secret_patterns import find_secrets

HEAD_CHARS = 1_500
TAIL_CHARS = 500
CUT_ENDING = " characters left out …]"
_MIN_SAVED_CHARS = 100  # A cut that saves less is not worth its notice.
_NAME_CHARS = 100  # The name that shows a value to be a secret stands within this distance.

_HARNESS_TAGS = (
    "system-reminder",
    "local-command-caveat",
    "local-command-stdout",
    "command-message",
    "ide_opened_file",
    "environment_context",
    "user_instructions",
    "turn_aborted",
    "skill",
)
# A tag counts only at the start of a line, so that a sentence about one stays whole. An unclosed tag runs to the end.
_BOILERPLATE = re.compile(
    rf"^[ \t]*<({'|'.join(_HARNESS_TAGS)})>.*?(?:</\1>|\Z)|\A# AGENTS\.md instructions\b.*?</INSTRUCTIONS>",
    re.DOTALL | re.MULTILINE,
)
_COMMAND = re.compile(r"\s*<command-(name|args)>([^<]*)</command-\1>")


def message_text(text: str) -> str:
    text = _BOILERPLATE.sub("", _without_any_pack(text))
    text = _COMMAND.sub(r" \2", text)
    return without_base64(Draft(text))[0].text.strip()


def tool_text(text: str) -> str:
    text = message_text(text)
    if len(text) <= HEAD_CHARS + TAIL_CHARS + _MIN_SAVED_CHARS:
        return text
    head = HEAD_CHARS
    tail = len(text) - TAIL_CHARS
    # Redaction comes later, and would miss half of a secret, or one that has lost the name before it.
    for start, end in find_secrets(text):
        if start < head < end + _NAME_CHARS:
            head = start
        if start - _NAME_CHARS < tail < end:
            tail = end
    return f"{text[:head].rstrip()}\n[… {tail - head:,}{CUT_ENDING}\n{text[tail:].lstrip()}"


def _without_any_pack(text: str) -> str:
    rest = without_packs(text)
    # A pack's own JSON gives each item again, outside its text.
    return PACK_LEFT_OUT if rest != text and "covered_seq" in rest else rest
