"""The transcripts that Claude Code and Codex keep of their sessions."""

from collections.abc import Iterator
from typing import Any

from pinpack.core.sessions import CLAUDE_CODE_TITLE, CODEX_TITLE, Speaker
from pinpack.ingest.formats.agents.messages import time_of, turns_of
from pinpack.ingest.formats.agents.turns import Passage, Turn, drafts_of, short_id
from pinpack.ingest.formats.json_files import (
    Object,
    converted,
    head_objects,
    is_named_lines,
    items_of,
    name_in,
    objects,
    values_in,
)
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile
from pinpack.ingest.prepare.speakers import speaker_of_origin

# A line that has all the fields of one of these sets was written by Claude Code.
_CLAUDE_FIELD_SETS = ({"parentUuid", "isSidechain"}, {"type", "leafUuid"}, {"sessionId", "uuid", "message"})
_OLD_CODEX_HEADER = {"id", "timestamp", "instructions", "git"}


def _is_claude_line(line: Object) -> bool:
    if name_in(line, "type") in ("file-history-snapshot", "queue-operation"):
        return True
    return any(fields <= set(line) for fields in _CLAUDE_FIELD_SETS)


def _accepts_claude(file: SourceFile) -> bool:
    return any(map(_is_claude_line, head_objects(file)))


def _read_claude(file: SourceFile) -> Iterator[Part]:
    # A line that names no session belongs to the session of the line before.
    conversation = file.key
    title = CLAUDE_CODE_TITLE

    def passage(line: Any) -> Iterator[Passage]:
        nonlocal conversation, title
        line = _with_queued_prompt(line)
        session = name_in(line, "sessionId")
        if session:
            conversation = f"{file.source}/{session}"
            title = f"{CLAUDE_CODE_TITLE} {short_id(session)}"
            subagent = name_in(line, "agentId")
            if subagent or line.get("isSidechain"):
                conversation += f"/{subagent or 'sidechain'}"
                title += ", subagent"
        yield Passage(conversation, title, _claude_turns(line), "claude", speaker=_claude_speaker(line))

    return drafts_of(file, converted(items_of(values_in(file)), passage))


def _with_queued_prompt(line: Object) -> Object:
    """A prompt that arrives while the agent works is logged as an attachment. It becomes an ordinary line."""
    attachment: Any = line.get("attachment")
    if line.get("type") != "attachment" or name_in(attachment, "type") != "queued_command":
        return line
    origin = attachment.get("origin")
    mode = name_in(attachment, "commandMode")
    if not origin and mode not in ("", "prompt", "bash"):
        origin = {"kind": mode}
    elif not origin and attachment.get("isMeta"):
        origin = {"kind": "system"}
    return line | {"type": "user", "origin": origin, "message": {"content": attachment.get("prompt")}}


def _claude_speaker(line: Object) -> Speaker:
    if line.get("isSidechain"):
        return "other agent"  # A subagent has its prompts from the agent that started it.
    origin = name_in(line, "wakeupSource") or name_in(line.get("origin"), "kind")
    if not origin and name_in(line, "promptSource") == "system":
        origin = name_in(line, "turnOrigin") or "system"
    return speaker_of_origin(origin)


def _claude_turns(line: Object) -> list[Turn]:
    if line.get("type") == "summary":
        return [Turn("assistant", "Summary: " + line["summary"])]
    if line.get("type") not in ("user", "assistant") or line.get("isCompactSummary") or line.get("isApiErrorMessage"):
        return []
    turns = turns_of({"role": line["type"]} | line["message"], time_of(line))
    if line.get("isMeta"):  # Claude Code itself wrote the line's text, so only tools' results count.
        return [turn for turn in turns if turn.role == "result"]
    return list(turns)


def _is_codex_line(line: Object) -> bool:
    if "payload" in line:
        return name_in(line, "type") in ("session_meta", "response_item", "turn_context")
    return line == {"record_type": "state"} or {"id", "timestamp", "instructions"} <= set(line) <= _OLD_CODEX_HEADER


def _accepts_codex(file: SourceFile) -> bool:
    lines = head_objects(file)
    # With its fields sorted, a header's long instructions keep its type out of the head.
    is_cut_header = is_named_lines(file) and [list(line) for line in lines] == [["payload"]]
    return any(map(_is_codex_line, lines)) or (is_cut_header and "instructions" in file.head_text[:1000])


def _read_codex(file: SourceFile) -> Iterator[Part]:
    """Older versions write a header and then bare items; newer ones wrap each. `event_msg` lines repeat the items."""
    session = ""
    time = None
    speaker: Speaker = "user"

    def passage(line: Any) -> Iterator[Passage]:
        nonlocal session, time, speaker
        item = line.get("payload", line)
        time = time_of(line) or time
        # The first header counts, because a fork goes on to quote its parent's.
        if line.get("type") in (None, "session_meta") and not session:
            session = name_in(item, "id")
            if any("subagent" in source for source in objects(item.get("source"))):
                speaker = "other agent"
        if line.get("type") == "response_item" or item is line:
            conversation = f"{file.source}/{session}" if session else file.key
            turns = list(turns_of(item, time))
            yield Passage(conversation, f"{CODEX_TITLE} {short_id(session)}", turns, "codex", speaker=speaker)

    return drafts_of(file, converted(items_of(values_in(file)), passage))


CLAUDE_CODE = Reader("Claude Code", _accepts_claude, _read_claude, streams=True)
CODEX = Reader("Codex", _accepts_codex, _read_codex, streams=True)
