"""What Claude Code, Codex and Cursor send to a hook, and how each takes an answer."""

import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest
from pinpack.core.validation import one_line

# Cursor has its own names for the events of the other two.
_CURSOR_EVENTS = {
    "sessionStart": "SessionStart",
    "beforeSubmitPrompt": "UserPromptSubmit",
    "postToolUse": "PostToolUse",
    "afterAgentResponse": "Stop",
    "preCompact": "PreCompact",
}
EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit", "apply_patch")
_PATH_FIELDS = ("file_path", "notebook_path", "path")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_PROJECT_ID_DIGITS = 12


class Event(msgspec.Struct):
    hook_event_name: str
    session_id: str = ""
    cwd: str | None = None
    agent_id: str | None = None
    """Set within a subagent."""
    source: str | None = None
    """How a session began, or where a prompt came from."""
    prompt: str | None = None
    last_assistant_message: str | None = None
    tool_name: str | None = None
    tool_input: Any = None
    # Cursor's names for the session, the folder and the answer.
    conversation_id: str | None = None
    workspace_roots: list[str] | None = None
    text: str | None = None

    @property
    def name(self) -> str:
        return _CURSOR_EVENTS.get(self.hook_event_name, self.hook_event_name)

    @property
    def session(self) -> str:
        return self.conversation_id or self.session_id

    @property
    def answer(self) -> str | None:
        return self.last_assistant_message or self.text

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.cwd or next(iter(self.workspace_roots or ()), ".")))

    def reply(self, context: str) -> str:
        """The output that puts `context` before the model. It leaves every permission as it is."""
        if self.hook_event_name in _CURSOR_EVENTS:
            goes_on = {"continue": True} if self.name == "UserPromptSubmit" else {}
            return json.dumps({**goes_on, "additional_context": context})
        return json.dumps({"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": context}})


def event_from(data: bytes) -> Event:
    try:
        # Unlike msgspec's, this decoder takes lone surrogates.
        event = msgspec.convert(json.loads(data.decode("utf-8-sig", errors="replace")), Event)
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidInput(f"Standard input is not a hook's JSON: {error}. See docs/coding-agents.md.") from error
    if not event.session:
        raise InvalidInput("Standard input is not a hook's JSON: it has no session_id. See docs/coding-agents.md.")
    return event


def project_of(folder: Path) -> Path:
    """The repository that a folder lies in, or else the folder itself."""
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), folder)


def project_id(project: Path) -> str:
    return digest(str(project)).hex()[:_PROJECT_ID_DIGITS]


def edited_paths(event: Event, project: Path) -> list[str]:
    """The files in the project that a tool's call edits, relative to the project."""
    if event.tool_name not in EDITING_TOOLS or not isinstance(event.tool_input, dict):
        return []
    named = [event.tool_input.get(field) for field in _PATH_FIELDS]
    named += _PATCHED_FILE.findall(str(event.tool_input.get("command", "")))
    files = [Path(os.path.realpath(event.folder / one_line(name))) for name in named if isinstance(name, str)]
    inside = [file.relative_to(project).as_posix() for file in files if project in file.parents]
    return list(dict.fromkeys(inside))
