"""What agents did: events, transcripts and traces.

- `events`: JSON Lines in which each line holds the fields of a write.
- `transcripts`: the sessions of Claude Code and Codex.
- `chat_exports`: the data exports of ChatGPT and Claude.
- `message_logs`: logs of OpenAI and Anthropic messages.
- `traces`: OpenTelemetry's GenAI spans and events.
- `messages`: turns one message, in any vendor's spelling, into turns.
- `turns`: makes records of turns, so that history which a log repeats is stored once.
"""

from pinpack.ingest.formats.agents.chat_exports import CHAT_EXPORT
from pinpack.ingest.formats.agents.events import EVENTS
from pinpack.ingest.formats.agents.message_logs import MESSAGE_LOG
from pinpack.ingest.formats.agents.traces import TRACES
from pinpack.ingest.formats.agents.transcripts import CLAUDE_CODE, CODEX
from pinpack.ingest.formats.protocol import Reader

READERS: tuple[Reader, ...] = (CLAUDE_CODE, CODEX, CHAT_EXPORT, TRACES, MESSAGE_LOG, EVENTS)
