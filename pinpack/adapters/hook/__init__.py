"""`pinpack hook`: the team's memory in a session of Claude Code, Codex or Cursor. These modules must import little.

- `session`: one event, from its input to the answer and the turn that is recorded. Start here.
- `events`: what the three tools send, and how each takes an answer.
- `bookmarks`: where a session stands between two events.
- `prompts`: a prompt's text as it is stored, and whether it asks for anything.
- `account`: the last sessions of a project, in brief.
- `setup`: writing a project's configuration for these tools, and undoing that.
- `configuration`: what each tool's files get.
"""
