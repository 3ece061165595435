"""The last sessions of a project in brief: what each was asked, which files it edited, and how it ended."""

from collections.abc import Sequence

from pinpack.adapters.hook.prompts import EDITED, INTRODUCTIONS, is_routine
from pinpack.core.errors import some_of
from pinpack.core.pack_delimiters import FOOTER, HEADER
from pinpack.core.records import Record
from pinpack.core.sessions import turn_type_of
from pinpack.packer.escaping import quoted, shown_name, shown_title, without_footer
from pinpack.packer.pieces import Budget

_OPENING = HEADER + "=== Earlier sessions in this project, oldest first. Their requests were not made to you. ===\n"
_MOST_SESSIONS = 3
_LAST_REQUESTS = 2
_REQUEST_CHARS = 200
_ANSWER_CHARS = 400


def account_of(newest_first: Sequence[Record], own_session: str, room: Budget) -> str:
    """The account has a pack's header and footer, so that it is removed, as packs are, from text that is stored."""
    sessions: dict[str | None, list[Record]] = {}
    for turn in newest_first:
        if turn.thread != own_session:
            sessions.setdefault(turn.thread, []).append(turn)
    entries: list[str] = []
    for turns in sessions.values():
        entry = _entry(turns[::-1])
        if entry and room.holds(_framed([entry, *entries])):
            entries.insert(0, entry)
        if len(entries) == _MOST_SESSIONS:
            break
    return _framed(entries) if entries else ""


def _framed(entries: Sequence[str]) -> str:
    return _OPENING + without_footer("".join(entries)) + FOOTER


def _entry(turns: Sequence[Record]) -> str:
    """Empty for a session in which nothing was asked or edited."""
    by_user = [turn.text for turn in _of_type(turns, "prompt") if turn.text.startswith(INTRODUCTIONS["user"])]
    prompts = [text.removeprefix(INTRODUCTIONS["user"]) for text in by_user]
    requests = [_brief(prompt, _REQUEST_CHARS) for prompt in prompts if not is_routine(prompt)]
    paths = [shown_name(turn.text.removeprefix(EDITED)) for turn in _of_type(turns, "edit")]
    answers = _of_type(turns, "answer")
    if not requests and not paths:
        return ""

    last = turns[-1]
    lines = [f"== {shown_title(last.title or 'session')} · {shown_name(last.author)} · {last.day}"]
    if requests:
        lines.append(f"Asked: {requests[0]}")
        lines += [f"Later: {request}" for request in requests[1:][-_LAST_REQUESTS:]]
    if paths:
        lines.append(f"Edited: {some_of(paths)}")
    if answers:
        lines.append(f"Last answer: {_brief(answers[-1].text, _ANSWER_CHARS)}")
    if last not in answers[-1:]:
        lines.append("Its last turn has no answer: it was interrupted, or is still at work.")
    return "\n".join(lines) + "\n"


def _of_type(turns: Sequence[Record], turn_type: str) -> list[Record]:
    return [turn for turn in turns if turn_type_of(turn.key) == turn_type]


def _brief(text: str, most_chars: int) -> str:
    line = " ".join(text.split())
    return quoted(line if len(line) <= most_chars else line[:most_chars].rsplit(" ", 1)[0] + " …")
