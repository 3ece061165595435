"""The turns of coding agents' sessions: the keys under which the hook stores them, and who may speak in a prompt."""

import re
from typing import Literal, get_args

from pinpack.core.records import Record
from pinpack.core.reserved_keys import KEYLESS_PREFIX

TurnType = Literal["prompt", "answer", "edit"]
Speaker = Literal["user", "subagent", "other agent", "timer", "harness"]
"""Who wrote a prompt. The harness is the program that runs the agent."""

SOURCE = "sessions"
TURN_PREFIX = "session:"
CLAUDE_CODE_TITLE = "Claude Code session"
CODEX_TITLE = "Codex session"
_SPEAKERS = get_args(Speaker)
_TRANSCRIPT_TITLE = re.compile(rf"({CLAUDE_CODE_TITLE}|{CODEX_TITLE})( [\w-]*(, subagent)?)?")
_TURN_KEY = re.compile(f"{TURN_PREFIX}[0-9a-f]+/({'|'.join(get_args(TurnType))})/[0-9a-f]+")


def project_prefix(project_id: str) -> str:
    """What the keys of all turns in one project begin with."""
    return f"{TURN_PREFIX}{project_id}/"


def turn_key(project_id: str, turn_type: TurnType, turn_id: str) -> str:
    return f"{project_prefix(project_id)}{turn_type}/{turn_id}"


def turn_type_of(key: str) -> str | None:
    found = _TURN_KEY.fullmatch(key)
    return found[1] if found else None


def is_transcript_title(title: str | None) -> bool:
    """Whether an ingested record with this title is a turn of a coding agent's transcript."""
    return _TRANSCRIPT_TITLE.fullmatch(title or "") is not None


def is_prompt(record: Record) -> bool:
    """Whether the record is what an agent was told, as the hook or an ingested transcript has it."""
    if record.kind != "message":
        return False
    # The first release's hook gave its turns no key, so its prompts and answers can't be told apart without their text.
    is_keyless_turn = record.source == SOURCE and record.key.startswith(KEYLESS_PREFIX)
    return turn_type_of(record.key) == "prompt" or record.author in _SPEAKERS or is_keyless_turn
