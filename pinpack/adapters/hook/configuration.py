"""What each coding agent's files get: Pinpack's MCP server, and its hook on each event that it answers."""

import logging
import re
import shlex
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pinpack.adapters.hook.events import EDITING_TOOLS

ToolName = Literal["claude-code", "codex", "cursor"]
Document = MutableMapping[str, Any]

log = logging.getLogger("pinpack")

_SERVER_NAME = "pinpack"
_ANY_PINPACK_HOOK = re.compile(r"""pinpack['"]? +hook\b""")
_HOOK_OPTIONS = ("--overflow", "newest")
# A command with only these options, and a full path, is taken to be one that `setup` wrote.
_OUR_OPTIONS = {"--as", "--store", "--space", "--group", "--run", "--overflow", "--max-bytes"}
_EDITS = "|".join(EDITING_TOOLS)
_EVENTS = {
    "SessionStart": None,
    "UserPromptSubmit": None,
    "PreToolUse": _EDITS,
    "PostToolUse": _EDITS,
    "PreCompact": None,
    "Stop": None,
}
_CURSOR_EVENTS = {
    "sessionStart": None,
    "beforeSubmitPrompt": None,
    "postToolUse": _EDITS,
    "preCompact": None,
    "afterAgentResponse": None,
}
# Claude Code shows 25,000 tokens of a tool's result, and no token is shorter than a byte.
_CLAUDE_CODE_BYTES = 24_000


@dataclass(frozen=True, slots=True)
class Tool:
    agent_name: str
    servers_file: str
    servers_field: str
    hooks_file: str
    matchers: dict[str, str | None]
    """By event: the tools that it is limited to."""
    next_step: str
    mcp_options: tuple[str, ...] = ()
    groups_hooks: bool = True
    """Whether an event lists groups of hooks. Cursor lists the hooks themselves, in a file with a version."""

    def add_server(self, document: Document, program: Sequence[str], options: Sequence[str]) -> None:
        """An entry that is there keeps its other fields, such as `env`."""
        words = [*program, "mcp", *options, *self.mcp_options]
        servers = document.setdefault(self.servers_field, {})
        if _SERVER_NAME in servers and not _is_our_server(servers[_SERVER_NAME]):
            log.warning("%s has a Pinpack server of your own, which is kept as it is.", self.servers_file)
            return
        servers.setdefault(_SERVER_NAME, {}).update({"command": words[0], "args": words[1:]})

    def remove_server(self, document: Document) -> None:
        if _is_our_server(document.get(self.servers_field, {}).get(_SERVER_NAME, {})):
            del document[self.servers_field][_SERVER_NAME]
            _drop_if_empty(document, self.servers_field)

    def add_hooks(self, document: Document, program: Sequence[str], options: Sequence[str]) -> None:
        command = shlex.join([*program, "hook", *options, *_HOOK_OPTIONS])
        others = [_without_ours(entries) for entries in document.get("hooks", {}).values()]
        # The user's own Pinpack hook may keep turns private or use another store, and a second hook would undo that.
        if _ANY_PINPACK_HOOK.search(str(others)):
            log.warning("%s has a Pinpack hook of your own, so its hooks are kept as they are.", self.hooks_file)
            return
        if not self.groups_hooks:
            document.setdefault("version", 1)
        hooks = document.setdefault("hooks", {})
        for event, matcher in self.matchers.items():
            entry: dict[str, Any] = {"matcher": matcher} if matcher else {}
            if self.groups_hooks:
                entry["hooks"] = [{"type": "command", "command": command}]
            else:
                entry["command"] = command
            entries = hooks.get(event, [])
            if entry not in entries:
                hooks[event] = [*_without_ours(entries), entry]

    def remove_hooks(self, document: Document) -> None:
        for event, entries in list(document.get("hooks", {}).items()):
            others = _without_ours(entries)
            if others != entries:
                document["hooks"][event] = others
                _drop_if_empty(document["hooks"], event)
                _drop_if_empty(document, "hooks")
        if list(document) == ["version"]:
            document.clear()


def _is_our_server(server: Document) -> bool:
    return _is_ours([server.get("command", ""), *server.get("args", [])], "mcp")


def _is_our_hook(command: str) -> bool:
    return command.endswith(shlex.join(_HOOK_OPTIONS)) and _is_ours(shlex.split(command), "hook")


def _is_ours(words: Sequence[str], verb: str) -> bool:
    if verb not in words or not words[0].startswith("/"):
        return False
    verb_position = words.index(verb)
    program = words[:verb_position]
    options = words[verb_position + 1 :]
    is_pinpack = program[-1].endswith("pinpack") and list(program[1:]) in ([], ["-m", "pinpack"])
    return is_pinpack and len(options) % 2 == 0 and set(options[::2]) <= _OUR_OPTIONS


def _without_ours(entries: Sequence[Any]) -> list[Any]:
    """A group that also has someone else's hooks keeps those."""
    kept = []
    for entry in entries:
        if entry.get("hooks"):
            others = _without_ours(entry["hooks"])
            if others:
                kept.append(entry | {"hooks": others})
        elif not _is_our_hook(entry.get("command", "")):
            kept.append(entry)
    return kept


def _drop_if_empty(document: Document, field: str) -> None:
    if not document[field]:
        del document[field]


TOOLS: dict[ToolName, Tool] = {
    "claude-code": Tool(
        agent_name="claude",
        servers_file=".mcp.json",
        servers_field="mcpServers",
        hooks_file=".claude/settings.json",
        matchers=_EVENTS,
        next_step="Start Claude Code again, and approve the server when it asks.",
        mcp_options=("--max-bytes", str(_CLAUDE_CODE_BYTES)),
    ),
    "codex": Tool(
        agent_name="codex",
        servers_file=".codex/config.toml",
        servers_field="mcp_servers",
        hooks_file=".codex/hooks.json",
        matchers=_EVENTS,
        next_step="Start Codex again, trust the project, and trust the hooks under /hooks.",
    ),
    "cursor": Tool(
        agent_name="cursor",
        servers_file=".cursor/mcp.json",
        servers_field="mcpServers",
        hooks_file=".cursor/hooks.json",
        matchers=_CURSOR_EVENTS,
        next_step="Enable the server in Cursor's settings, and open a new chat.",
        groups_hooks=False,
    ),
}
