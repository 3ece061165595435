"""The list of verbs in `--help`, by task, with the everyday ones first."""

from typing import Any

from typer.core import TyperGroup

VERBS_BY_TASK = {
    "Every day": {
        "ingest": "Read folders, repositories and mail into the store.",
        "pack": "Print the context for a question, within a budget.",
        "write": "Store a note or a fact.",
        "search": "List the records that best match a query.",
        "get": "Print a record, or a part of it.",
        "status": "Show what the store holds.",
    },
    "Connect agents": {
        "setup": "Give Claude Code, Codex or Cursor this memory.",
        "mcp": "Serve MCP on standard input and output.",
        "serve": "Serve HTTP, MCP and the inspector.",
        "hook": "Answer a coding agent's hook.",
        "resident": "Keep the index open, so that commands are quick.",
    },
    "Keep sources in sync": {
        "init": "Write a pinpack.toml for this project.",
        "sync": "Sync the sources that pinpack.toml names.",
        "sources": "Show how each source is doing.",
    },
    "Find out what happened": {
        "why-not": "Say why a pack lacks a record.",
        "audit": "List the packs that were made, or replay one.",
        "why": "Trace the mails, tickets and commits behind a record.",
        "history": "Print every version of a key.",
        "list": "List current records by their time.",
        "changes": "List what was written after a seq.",
    },
    "Record and correct": {
        "decide": "Record a decision, with its reasons.",
        "scratch": "Keep a run's intermediate result.",
        "settle": "Choose between contested versions.",
        "retire": "End a key, and keep its history.",
        "forget": "Erase records for good.",
        "revert": "Undo an agent's writes.",
        "extract": "Have a chat model draw facts from events.",
    },
    "Share a store": {
        "keys": "Make, list and revoke API keys.",
        "rules": "Set or print the rules for access and weights.",
        "limits": "Set hard limits for a caller or a run.",
        "quarantine": "Review what untrusted keys have written.",
        "spaces": "Keep customers apart.",
    },
    "Look after a store": {
        "doctor": "Check the store, and repair what is derived.",
        "backup": "Copy the store while it is in use.",
        "export": "Write the store as JSON Lines.",
        "import": "Fill an empty store from an export.",
        "compact": "Drop what the rules no longer keep.",
        "reindex": "Rebuild the index, or change the model.",
        "wait": "Embed whatever still lacks its vector.",
    },
    "Measure": {
        "eval": "Measure how good packs are.",
        "bench": "Measure speed, beside other stacks.",
    },
}


class VerbsByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(len(verb) for verbs in VERBS_BY_TASK.values() for verb in verbs)
        for task, verbs in VERBS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(verb.ljust(width), summary) for verb, summary in verbs.items()])
