"""What stays out of a turn's text: packs, the harness's boilerplate, base64, and the middle of long tool output."""

import re

from pinpack.core.pack_delimiters import PACK_LEFT_OUT, without_packs
from pinpack.ingest.prepare.secret_patterns import find_secrets

HEAD_CHARS = 1_500
TAIL_CHARS = 500
_MIN_SAVED_CHARS = 100  # A cut that saves less is not worth its notice.
_NAME_CHARS = 100  # The name that shows a value to be a secret stands within this distance.
_MIN_BASE64_CHARS = 200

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
_BASE64 = re.compile(r"(?<=;base64,)[\w+/=-]+|(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{60,}+={0,2}(?:\r?\n|\\n)?)+")


def message_text(text: str) -> str:
    text = _BOILERPLATE.sub("", _without_any_pack(text))
    text = _COMMAND.sub(r" \2", text)
    return _BASE64.sub(_base64_placeholder, text).strip()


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
    return f"{text[:head].rstrip()}\n[… {tail - head:,} characters left out …]\n{text[tail:].lstrip()}"


def _without_any_pack(text: str) -> str:
    rest = without_packs(text)
    # A pack's own JSON gives each item again, outside its text.
    return PACK_LEFT_OUT if rest != text and "covered_seq" in rest else rest


def _base64_placeholder(match: re.Match[str]) -> str:
    run = match[0]
    is_declared = match.string.endswith(";base64,", 0, match.start())
    if not is_declared and not _looks_random(run):
        return run
    return "[base64]\n" if run.endswith("\n") else "[base64]"


def _looks_random(run: str) -> bool:
    """Hashes have letters of one case, and long paths have few capitals."""
    if len(run) < _MIN_BASE64_CHARS or run.isupper():
        return False
    capitals = sum(map(str.isupper, run))
    return capitals > len(run) / 6
