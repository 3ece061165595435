"""A turn's text as it is stored, and whether a prompt asks for anything that the store could hold."""

import re

from pinpack.adapters.hook.events import Event
from pinpack.core.pack_delimiters import PACK_LEFT_OUT
from pinpack.core.sessions import Speaker
from pinpack.core.validation import draft_from
from pinpack.ingest.prepare.redact import redacted
from pinpack.ingest.prepare.speakers import by_speaker, speaker_of_origin
from pinpack.ingest.prepare.trimming import message_text, tool_text

INTRODUCTIONS: dict[Speaker, str] = {
    "user": "The user said: ",
    "subagent": "A subagent or a background task reported: ",
    "other agent": "Another agent said: ",
    "timer": "A timer said: ",
    "harness": "The agent's program said: ",
}
EDITED = "Edited "

# A prompt that has only these words steers the work at hand, and names no subject of its own. The words are English.
_ROUTINE_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a again ahead all alright also amazing amend an and any apply approved as awesome back both branch brilliant
        build but by can carry change changes check cheers clean commit commits continue cool could create d diff do
        does doing don done draft else everything excellent file files fine finish first fix fixed for format from get
        git go going good got great hello hey hi i is it its job just keep last let lgtm like lint linter ll look looks
        lot m main make makes master me merge more much my next nice no nope not now of off ok okay on once one open
        option origin over perfect please pls pr proceed pull push re rebase remote request rerun rest resume retry
        revert right run s same save second sense ship so sorry sounds squash stage start stop sure t test tests than
        thank thanks that the them then these they this those thx to too try undo up us very wait we well with work
        worked works would y yeah yep yes you your""",
    )
)
_LONGEST_ROUTINE_NUMBER = 2


def is_routine(prompt: str) -> bool:
    """Whether the prompt is like "thanks!", "2" or "commit this and push"."""
    words = re.findall(r"\w+", prompt.casefold())
    return all(word in _ROUTINE_WORDS or (word.isdigit() and len(word) <= _LONGEST_ROUTINE_NUMBER) for word in words)


def parts_of_prompt(event: Event) -> list[tuple[Speaker, str]]:
    speaker = speaker_of_origin(event.source)
    if speaker == "user" and event.agent_id:
        speaker = "other agent"  # A subagent has its prompt from the agent that started it.
    parts = [(who, cleaned(text)) for who, text in by_speaker(message_text(event.prompt or ""), speaker)]
    return [(who, text) for who, text in parts if text]


def cleaned(text: str | None) -> str:
    """Remove packs, secrets and the middle of a long text. A query needs that too, since the store logs it."""
    text = tool_text(text or "")
    if text in ("", PACK_LEFT_OUT):
        return ""
    draft, _ = redacted(draft_from({"text": text}))
    return draft.text
