"""The LoCoMo and LongMemEval files, as their authors publish them."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from pinpack.core.errors import InvalidInput
from pinpack.evals.datasets.files import at, question_text, record_from, shaped
from pinpack.evals.datasets.types import Corpus, Fields, Question, QuestionSet, left_out, pooled

_LOCOMO_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
_ADVERSARIAL = 5
# Labels were typed by hand: "D8:6; D9:17", "D9:1 D4:4", "D:11:26" and "D30:05" all name turns.
_TURN_ID = re.compile(r"D:?0*(\d+):0*(\d+)")

_SESSION = re.compile(r"session_\d+")


class _LocomoTurn(msgspec.Struct):
    speaker: str
    dia_id: str
    text: str
    blip_caption: str | None = None


class _LocomoQuestion(msgspec.Struct):
    question: str
    category: int
    evidence: list[str] | str = []


class _LocomoSample(msgspec.Struct):
    conversation: dict[str, Any]
    qa: list[_LocomoQuestion]
    sample_id: str | None = None


class _ChatTurn(msgspec.Struct):
    role: str
    content: str
    has_answer: bool = False


class _Haystack(msgspec.Struct):
    question_id: str
    question_type: str
    question: str
    haystack_dates: list[str]
    haystack_sessions: list[list[_ChatTurn]]


def read_locomo(entries: list[object], path: Path) -> QuestionSet:
    corpora = []
    adversarial = 0
    for number, entry in enumerate(entries, 1):
        sample = shaped(entry, _LocomoSample, path, f"entry {number}")
        name = sample.sample_id or f"conversation-{number}"
        asked = {f"q{index}": qa for index, qa in enumerate(sample.qa) if qa.category != _ADVERSARIAL}
        adversarial += len(sample.qa) - len(asked)
        sessions = [field for field in sample.conversation if _SESSION.fullmatch(field)]
        records = []
        for session in sorted(sessions, key=_session_number):
            with at(path, f"entry {number}, {session}"):
                records += _locomo_session(sample.conversation, session, name)
        with at(path, f"entry {number}"):
            questions = [_locomo_question(id, qa) for id, qa in asked.items()]
        corpora.append(Corpus(name, records, questions))
    return pooled(path.stem, corpora, left_out(adversarial, "adversarial questions"))


def _session_number(session: str) -> int:
    return int(session.removeprefix("session_"))


def _locomo_session(conversation: dict[str, Any], session: str, source: str) -> list[Fields]:
    begins = _time(conversation.get(f"{session}_date_time"), "%I:%M %p on %d %B, %Y")
    records = []
    for number, turn in enumerate(msgspec.convert(conversation[session], list[_LocomoTurn])):
        text = f"{turn.text} [image: {turn.blip_caption}]" if turn.blip_caption else turn.text
        records += _turn(text, turn.dia_id, turn.speaker, session, source, begins, number)
    return records


def _locomo_question(id: str, qa: _LocomoQuestion) -> Question:
    labels = [qa.evidence] if isinstance(qa.evidence, str) else qa.evidence
    keys = []
    for label in labels:
        turn_ids = [f"D{session}:{turn}" for session, turn in _TURN_ID.findall(label)]
        keys += turn_ids or [label]
    kind = _LOCOMO_KINDS.get(qa.category, str(qa.category))
    return Question(id, question_text(qa.question), dict.fromkeys(keys, 1), kind)


def read_longmemeval(entries: list[object], path: Path) -> QuestionSet:
    corpora = []
    for number, entry in enumerate(entries, 1):
        haystack = shaped(entry, _Haystack, path, f"entry {number}")
        is_abstention = haystack.question_id.endswith("_abs")
        if not is_abstention:
            with at(path, f"entry {number}"):
                corpora.append(_haystack_corpus(haystack))
    return pooled(path.stem, corpora, left_out(len(entries) - len(corpora), "abstention questions"))


def _haystack_corpus(haystack: _Haystack) -> Corpus:
    dates, sessions = haystack.haystack_dates, haystack.haystack_sessions
    if len(dates) != len(sessions):
        raise InvalidInput(f"There are {len(dates)} haystack_dates for {len(sessions)} sessions. Give each its date.")
    records = []
    evidence = {}
    for session, (date, turns) in enumerate(zip(dates, sessions, strict=True), 1):
        begins = _time(date, "%Y/%m/%d (%a) %H:%M")
        for number, turn in enumerate(turns):
            # Keys go by position: haystack_session_ids can repeat, and can give away which sessions hold the answer.
            key = f"S{session}:{number + 1}"
            records += _turn(turn.content, key, turn.role, f"session_{session}", "chat", begins, number)
            if turn.has_answer:
                evidence[key] = 1
    question = Question("q", question_text(haystack.question), evidence, haystack.question_type)
    return Corpus(haystack.question_id, records, [question])


def _turn(text: str, key: str, author: str, thread: str, source: str, begins: datetime, number: int) -> list[Fields]:
    """A turn's record, or none for a blank turn. Only sessions are dated, so turns are put a second apart."""
    if not text.strip():
        return []
    time = (begins + timedelta(seconds=number)).isoformat().replace("+00:00", "Z")
    return [record_from(text=text, key=key, source=source, author=author, thread=thread, time=time)]


def _time(text: object, layout: str) -> datetime:
    try:
        return datetime.strptime(str(text).strip(), layout).replace(tzinfo=UTC)
    except ValueError:
        example = datetime(2023, 5, 8, 13, 56).strftime(layout)
        raise InvalidInput(f"The session's date is {text!r}. Write it like {example!r}.") from None
